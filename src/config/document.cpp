#include "config/document.hpp"

#include <map>
#include <optional>
#include <sstream>

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "config/syntax.hpp"
#include "config/text.hpp"

namespace stopbank::config {
namespace {

using Kind = Node::Kind;

// The deepest key lies seven levels down.
constexpr std::size_t max_depth = 32;
// About 600,000 keys and values: room for thousands of routes that each merge a page of shared keys.
constexpr std::size_t max_expanded_bytes = std::size_t{64} << 20U;

Position position_of(const YAML::Mark& mark) {
    if (mark.is_null()) return {};
    return {static_cast<std::uint32_t>(mark.line) + 1, static_cast<std::uint32_t>(mark.column) + 1};
}

// Builds from events, because YAML::Node hides repeated keys and does not tell an alias from a copy.
class Builder final : public YAML::EventHandler {
public:
    Builder(std::deque<Node>& nodes, Faults& faults) : nodes_(nodes), faults_(faults) {}

    [[nodiscard]] const Node* root() const { return root_; }
    [[nodiscard]] Position last_read() const { return nodes_.empty() ? Position{} : nodes_.back().at; }
    [[nodiscard]] Position innermost() const { return open_.empty() ? Position{} : open_.back().node->at; }

    void OnDocumentStart(const YAML::Mark& mark) override {
        // A "---" at the end opens an empty document, and on some stray signs yaml-cpp yields them for ever.
        if (document_at_ == position_of(mark)) faults_.stop(position_of(mark), "this is not valid YAML here");
        document_at_ = position_of(mark);
        anchors_.clear();
    }
    void OnDocumentEnd() override {}

    void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        finish(start(Kind::null, mark, ""), anchor);
    }
    void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  const std::string& text) override {
        Node& node = start(Kind::scalar, mark, tag);
        if (!is_utf8(text)) faults_.stop(node.at, "this text is not UTF-8; save the file as UTF-8");
        const std::size_t colon = text.find(colon_and_no_break_space);
        // Unquoted, and not the value of a key on the same line, so it was meant as "KEY: VALUE".
        if (tag == "?" && colon != std::string::npos && is_word(text.substr(0, colon), "-_") &&
            !follows_key(node)) {
            faults_.stop(node.at, std::string(odd_space));
        }
        node.text = text;
        node.expanded_bytes += text.size();
        finish(node, anchor);
    }
    void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        const auto found = anchors_.find(anchor);
        if (found == anchors_.end()) faults_.stop(position_of(mark), "this alias is inside its own anchor");
        attach(*found->second, position_of(mark));
    }
    void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                         YAML::EmitterStyle::value /*style*/) override {
        open(start(Kind::list, mark, tag), anchor);
    }
    void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                    YAML::EmitterStyle::value /*style*/) override {
        open(start(Kind::mapping, mark, tag), anchor);
    }
    void OnSequenceEnd() override { close(); }
    void OnMapEnd() override { close(); }

private:
    struct Open {
        Node* node;
        YAML::anchor_t anchor;
        const Node* key = nullptr;  // read, and waiting for its value
        std::map<std::string_view, Position> keys;
        std::vector<const Node*> merged;
    };

    Node& start(Kind kind, const YAML::Mark& mark, std::string_view tag) {
        if (tag.size() > 1 && tag != "tag:yaml.org,2002:str") {
            faults_.stop(position_of(mark),
                         "YAML tags are not supported; quote a value that starts with \"!\"");
        }
        return nodes_.emplace_back(
            Node{.kind = kind, .at = position_of(mark), .expanded_bytes = sizeof(Node)});
    }

    [[nodiscard]] bool follows_key(const Node& node) const {
        return !open_.empty() && open_.back().key != nullptr && open_.back().key->at.line == node.at.line;
    }

    void open(Node& node, YAML::anchor_t anchor) {
        if (open_.size() == max_depth) faults_.stop(node.at, std::string(nested_too_deeply));
        open_.push_back({&node, anchor});
    }

    void close() {
        Open closed = std::move(open_.back());
        open_.pop_back();
        for (const Node* source : closed.merged) {
            for (const Node::Entry& entry : source->entries) {
                if (closed.keys.emplace(entry.key->text, entry.key->at).second) {
                    closed.node->entries.push_back(entry);
                }
            }
        }
        finish(*closed.node, closed.anchor);
    }

    void finish(const Node& node, YAML::anchor_t anchor) {
        if (anchor != YAML::NullAnchor) anchors_[anchor] = &node;
        attach(node, node.at);
    }

    void attach(const Node& node, Position at) {
        if (open_.empty()) {
            if (node.kind == Kind::null) return;
            if (root_ != nullptr) {
                faults_.stop(
                    *document_at_,
                    "a second YAML document starts here; remove the \"---\", or align this line with "
                    "the first key of the file");
            }
            root_ = &node;
            return;
        }
        Open& parent = open_.back();
        parent.node->expanded_bytes += node.expanded_bytes;
        if (parent.node->expanded_bytes > max_expanded_bytes) {
            faults_.stop(at, "the file holds too many values, counting what each alias stands for");
        }
        if (parent.node->kind == Kind::list) {
            parent.node->items.push_back(&node);
        } else if (parent.key != nullptr) {
            add_entry(parent, *std::exchange(parent.key, nullptr), node);
        } else if (node.kind == Kind::scalar) {
            parent.key = &node;
        } else {
            faults_.stop(at,
                         "expected a key; quote a value that starts with \"[\", \"{\" or \":\", as in "
                         "\"[::1]:8080\"");
        }
    }

    void add_entry(Open& parent, const Node& key, const Node& value) {
        const auto [first, is_new] = parent.keys.emplace(key.text, key.at);
        if (!is_new) {
            faults_.add({key.at, path_of(key),
                         fmt::format("repeats the key on line {}; keep one of them", first->second.line)});
        } else if (key.text != "<<") {
            parent.node->entries.push_back({&key, &value});
        } else {
            parent.merged = value.kind == Kind::list ? value.items : std::vector{&value};
            if (std::ranges::any_of(parent.merged, [](auto* node) { return node->kind != Kind::mapping; })) {
                faults_.stop(key.at, "\"<<\" merges only mappings; write it as in <<: *defaults");
            }
        }
    }

    [[nodiscard]] std::string path_of(const Node& key) const {
        std::string path;
        for (const Open& level : open_) {
            if (level.node->kind == Kind::list) {
                path += fmt::format("[{}]", level.node->items.size());
            } else {
                path +=
                    (path.empty() ? "" : ".") + printable_key((level.key != nullptr ? *level.key : key).text);
            }
        }
        return path;
    }

    std::deque<Node>& nodes_;
    Faults& faults_;
    std::vector<Open> open_;
    std::map<YAML::anchor_t, const Node*> anchors_;  // only those whose node is complete
    std::optional<Position> document_at_;
    const Node* root_ = nullptr;
};

}  // namespace

Document::Document(std::string_view bytes, Faults& faults, const Language& language) {
    const std::string text = decode(bytes, faults);
    faults.set_last_line(std::max(static_cast<std::uint32_t>(std::ranges::count(text, '\n')), 1U));
    // yaml-cpp lets an unclosed quote swallow the rest of the file, unless the file ends in mid-line.
    std::istringstream input(text + "#");
    Builder builder(nodes_, faults);
    try {
        YAML::Parser parser(input);
        while (parser.HandleNextDocument(builder)) {
        }
    } catch (const YAML::Exception& error) {
        stop_at_syntax_error(text,
                             {error.msg, position_of(error.mark), builder.last_read(), builder.innermost()},
                             language.known(), faults);
    }
    root_ = builder.root();
    if (root_ == nullptr)
        faults.stop({}, "the file is empty; it needs " + std::string(language.required_keys));
}

}  // namespace stopbank::config
