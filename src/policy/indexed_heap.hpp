#pragma once

// A binary heap of pointers to items that know their place in it, so that any can be moved or removed.

#include <cstddef>
#include <vector>

namespace stopbank::policy {

template <typename Item, std::size_t Item::* place, bool (*before)(const Item&, const Item&)>
class IndexedHeap {
public:
    [[nodiscard]] Item& top() const { return *items_.front(); }

    void insert(Item& item) {
        items_.push_back(&item);
        settle(item, items_.size() - 1);
    }

    void erase(Item& item) {
        Item& last = *items_.back();
        items_.pop_back();
        if (&last != &item) settle(last, item.*place);
    }

    // After its key has changed.
    void update(Item& item) { settle(item, item.*place); }

private:
    void settle(Item& item, std::size_t hole) {
        for (; hole > 0 && before(item, *items_[(hole - 1) / 2]); hole = (hole - 1) / 2) {
            put(*items_[(hole - 1) / 2], hole);
        }
        for (std::size_t child = 2 * hole + 1; child < items_.size(); hole = child, child = 2 * hole + 1) {
            if (child + 1 < items_.size() && before(*items_[child + 1], *items_[child])) ++child;
            if (!before(*items_[child], item)) break;
            put(*items_[child], hole);
        }
        put(item, hole);
    }

    void put(Item& item, std::size_t index) {
        items_[index] = &item;
        item.*place = index;
    }

    std::vector<Item*> items_;
};

}  // namespace stopbank::policy
