# cmake -DOUTPUT=FILE.cpp -DFILES=A;B -P embed.cmake
# Writes the source that defines admin/assets.hpp. The files are text.
set(type.html text/html)
set(type.css text/css)
set(type.js text/javascript)
set(type.svg image/svg+xml)

foreach(file IN LISTS FILES)
    cmake_path(GET file FILENAME name)
    cmake_path(GET file EXTENSION LAST_ONLY extension)
    string(REPLACE index.html "" name "${name}")
    file(READ "${file}" text)
    string(APPEND entries
           "    {\"/${name}\", \"${type${extension}}; charset=utf-8\", R\"embedded(${text})embedded\"sv},\n")
endforeach()

file(WRITE "${OUTPUT}" "#include \"admin/assets.hpp\"
using namespace std::string_view_literals;
constexpr stopbank::admin::Asset embedded_files[] = {
${entries}};
std::span<const stopbank::admin::Asset> stopbank::admin::assets() { return embedded_files; }
")
