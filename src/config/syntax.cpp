#include "config/syntax.hpp"

#include <optional>

#include <boost/locale/encoding_utf.hpp>
#include <yaml-cpp/exceptions.h>

#include "config/schema.hpp"
#include "config/text.hpp"

namespace stopbank::config {
namespace {

namespace said = YAML::ErrorMsg;

// yaml-cpp buffers a run of open brackets, at some 200 bytes each, before it reports the first. Those in
// quotes and comments are counted too, so this is far above the depth that the tree may have.
constexpr std::size_t max_open_brackets = 1000;

std::string to_utf8(std::string_view bytes) {
    const bool little_endian = bytes.starts_with("\xff\xfe");
    if (!little_endian && !bytes.starts_with("\xfe\xff")) return std::string(bytes);
    std::u16string units;
    for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
        const unsigned first = static_cast<unsigned char>(bytes[i]);
        const unsigned second = static_cast<unsigned char>(bytes[i + 1]);
        units += static_cast<char16_t>(little_endian ? second << 8U | first : first << 8U | second);
    }
    return boost::locale::conv::utf_to_utf<char>(units);
}

// yaml-cpp refuses a blank line or a comment that starts with a tab. Such a line cannot be part of a block of
// text, which is indented with spaces.
void comment_out_tabbed_blanks(std::string& text) {
    for (std::size_t tab = text.find("\n\t"); tab != std::string_view::npos;
         tab = text.find("\n\t", tab + 1)) {
        const std::size_t end = text.find_first_not_of("\t ", tab + 1);
        if (text[end] == '\n' || text[end] == '#') text[tab + 1] = '#';
    }
}

// A key that has lost its colon, or the space after it.
std::size_t key_without_colon(std::string_view line, const Schema& known) {
    const std::size_t start = line.find_first_not_of("- ");
    if (start == std::string_view::npos || line.contains(": ") || line.ends_with(':'))
        return std::string_view::npos;
    const std::size_t end = line.find_first_of(":= ", start);
    return end != std::string_view::npos && known.knows(line.substr(start, end - start))
               ? start
               : std::string_view::npos;
}

std::size_t odd_indentation(std::string_view line) {
    const std::size_t start = line.find_first_not_of(' ');
    if (start == std::string_view::npos || trim(line).empty()) return std::string_view::npos;
    return line[start] == '\t' || line.substr(start).starts_with("\u00a0") ? start : std::string_view::npos;
}

// Where the quote opens that is still open at the end of the line.
std::size_t open_quote(std::string_view line) {
    std::size_t opened = std::string_view::npos;
    for (std::size_t i = 0; i < line.size(); ++i) {
        const bool starts_word = i == 0 || std::string_view(" [{,").contains(line[i - 1]);
        if (opened == std::string_view::npos) {
            if (starts_word && line[i] == '#') break;
            if (starts_word && (line[i] == '"' || line[i] == '\'')) opened = i;
        } else if (line[i] == '\\' && line[opened] == '"') {
            ++i;
        } else if (line[i] == line[opened]) {
            opened = std::string_view::npos;
        }
    }
    return opened;
}

std::size_t unquoted(std::string_view line, std::string_view part, std::size_t from = 0) {
    const std::size_t comment = line.find(" #");
    for (auto at = line.find(part, from); at < comment; at = line.find(part, at + 1)) {
        if (open_quote(line.substr(0, at)) == std::string_view::npos) return at;
        // Skips the rest of the quoted value.
        at = line.find_first_of("\"'", at);
        if (at == std::string_view::npos) break;
    }
    return std::string_view::npos;
}

std::size_t unquoted_ipv6(std::string_view line) {
    const std::size_t end = unquoted(line, "]:");
    return end != std::string_view::npos && is_number(line.substr(end + 2, 1)) ? line.rfind('[', end)
                                                                               : std::string_view::npos;
}

std::string_view advice(std::string_view message) {
    if (message == said::MAP_VALUE) {
        return "unexpected \":\"; check the indentation and the colon on the line above, and quote a value "
               "that "
               "holds \": \"";
    }
    if (message == said::END_OF_MAP || message == said::END_OF_SEQ) {
        return "this does not line up with the keys or items above it; check the indentation";
    }
    if (message == said::BLOCK_ENTRY) {
        return "unexpected \"-\"; start a list item on its own line, or quote the dash";
    }
    if (message.starts_with(said::UNKNOWN_ANCHOR) || message == said::ALIAS_NOT_FOUND) {
        return "this alias has no anchor above it; quote a value that starts with \"*\"";
    }
    if (message.starts_with(said::INVALID_ESCAPE)) {
        return "unknown escape; double the backslash, or use single quotes";
    }
    if (message == said::EOF_IN_SCALAR || message == said::DOC_IN_SCALAR) {
        return "a quote near here is not closed; add the closing one";
    }
    if (message == said::TAB_IN_INDENTATION) return "this line is indented with a tab; remove it";
    if (message == said::UNKNOWN_TOKEN) return "a value cannot start with this character; put it in quotes";
    return message;
}

}  // namespace

bool is_utf8(const std::string& text) {
    return boost::locale::conv::utf_to_utf<char>(text) == text;
}

std::string decode(std::string_view bytes, Faults& faults) {
    constexpr std::string_view byte_order_mark = "\ufeff";
    const std::string utf8 = to_utf8(bytes);
    std::string text;
    Position at;
    std::size_t open_brackets = 0;
    for (std::size_t i = utf8.starts_with(byte_order_mark) ? byte_order_mark.size() : 0; i < utf8.size();
         ++i) {
        if (utf8[i] == '\r' && utf8[i + 1] == '\n') continue;
        const char c = utf8[i] == '\r' ? '\n' : utf8[i];
        if (is_control(c) && c != '\n' && c != '\t') {
            faults.stop(at, "the file holds a control character; save it as plain text in UTF-8");
        }
        if (c == '[' || c == '{') ++open_brackets;
        if ((c == ']' || c == '}') && open_brackets > 0) --open_brackets;
        if (open_brackets > max_open_brackets) faults.stop(at, std::string(nested_too_deeply));
        text += c;
        at = c == '\n' ? Position{at.line + 1, 1} : Position{at.line, at.column + 1};
    }
    if (!text.ends_with('\n')) text += '\n';
    comment_out_tabbed_blanks(text);
    return text;
}

void stop_at_syntax_error(std::string_view text, const SyntaxError& error, const Schema& known,
                          Faults& faults) {
    const std::vector<std::string_view> lines = split(text, '\n');
    const std::size_t last_line = std::min<std::size_t>(error.at.line, lines.size());
    // The cause lies between what was understood and where the parser gave up.
    const auto blame = [&](auto find, std::string_view message) {
        for (std::uint32_t line = std::min(error.last_read.line, error.at.line); line <= last_line; ++line) {
            const std::size_t index = find(lines[line - 1]);
            if (index != std::string_view::npos)
                faults.stop({line, static_cast<std::uint32_t>(index) + 1}, std::string(message));
        }
    };
    const bool in_braces = error.message == said::END_OF_MAP_FLOW;
    const bool in_brackets = error.message == said::END_OF_SEQ_FLOW;

    blame(odd_indentation, "this line is indented with a tab or a no-break space; indent with plain spaces");
    blame([](std::string_view line) { return unquoted(line, colon_and_no_break_space); }, odd_space);
    blame([](std::string_view line) { return line.starts_with("```") ? 0 : std::string_view::npos; },
          "this is a Markdown fence, not YAML; remove the line");
    blame(open_quote, "this quote is not closed; add the closing one");
    blame(unquoted_ipv6, "YAML reads \"[\" as a list; quote an IPv6 address, as in \"[::1]:8080\"");
    if (in_braces || in_brackets) {
        blame([](std::string_view line) { return unquoted(line, "${"); },
              "inside {...} or [...], YAML takes the braces of ${...} for its own; quote the whole value, as "
              "in "
              "\"${NAME}\"");
        faults.stop(error.innermost, in_braces
                                         ? "this \"{\" is not closed; look for a missing \"}\" or comma"
                                         : "this \"[\" is not closed; look for a missing \"]\" or comma");
    }
    blame([&](std::string_view line) { return key_without_colon(line, known); },
          "expected \"KEY: VALUE\"; put a colon and a space after the key");
    // The parser's own place may be the end of the input, which is on no line of the file.
    faults.stop(error.at.line < lines.size() ? error.at : error.last_read,
                std::string(advice(error.message)));
}

}  // namespace stopbank::config
