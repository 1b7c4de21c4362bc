# Takes a Markdown page apart. With part=code it prints a program, of which the ```cpp blocks are the
# declarations and the ```cpp main blocks the body of main. With part=output it prints the ```text
# blocks, which are what that program must print.
/^```/ {
  if (kind == "cpp main") body = body "}\n"
  kind = substr($0, 4)
  if (kind == "cpp") declarations = declarations "#line " NR + 1 " \"" FILENAME "\"\n"
  # Errors that the page shows then keep their line numbers when the text above them changes.
  if (kind == "cpp main") body = body "{\n#line 1 \"main.cc\"\n"
  next
}
kind == "cpp" { declarations = declarations $0 "\n" }
kind == "cpp main" { body = body $0 "\n" }
kind == "text" { output = output $0 "\n" }
END { printf "%s", part == "code" ? declarations "int main() {\n" body "}\n" : output }
