# Takes a Markdown page apart. With part=code it prints a program, of which the ```cpp blocks are the
# declarations and the ```cpp main blocks the body of main. A line <!-- given: CODE --> puts code that
# the reader need not see in front of the next block. With part=output it prints the ```text blocks,
# which are what that program must print.
/^<!-- given: .* -->$/ { given = substr($0, 13, length($0) - 16) }
/^```/ {
  if (kind == "cpp main") body = body "}\n"
  kind = substr($0, 4)
  if (kind == "cpp") declarations = declarations given "\n#line " NR + 1 " \"" FILENAME "\"\n"
  # Errors that the page shows then keep their line numbers when the text above them changes.
  if (kind == "cpp main") body = body "{" given "\n#line 1 \"main.cc\"\n"
  if (kind ~ /^cpp/) given = ""
  next
}
kind == "cpp" { declarations = declarations $0 "\n" }
kind == "cpp main" { body = body $0 "\n" }
kind == "text" { output = output $0 "\n" }
END {
  if (part == "output") {
    printf "%s", output
    exit
  }
  if (declarations body != "") print "#include <iostream>\n#include <weft/weft.h>\nusing namespace weft;"
  printf "%s", declarations
  if (declarations !~ /int main\(/) print "int main() {\n" body "}"
}
