#include "config/language.hpp"

namespace stopbank::config {

Schema survey(const ReadRoot& read) {
    Schema found;
    Faults ignored("");
    Reading reading{ignored, Surroundings(""), &found};
    read(Value(reading, nullptr));
    return found;
}

Document read_document(std::string_view bytes, const std::filesystem::path& file, const Language& language,
                       const ReadRoot& read) {
    Faults faults(file.string());
    Document document(bytes, faults, language);
    Reading reading{faults, Surroundings(std::filesystem::absolute(file).parent_path().string()), nullptr,
                    language};
    read(Value(reading, &document.root()));
    faults.raise_if_any();
    return document;
}

}  // namespace stopbank::config
