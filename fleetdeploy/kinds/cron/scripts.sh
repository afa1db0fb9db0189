# The start of each shell script among some files, less comments: a line `PATH<tab>LINE` for each of its lines.
# shellcheck disable=SC2016,SC2034
fd_scripts_code='BEGIN {
  for (i = 1; i < ARGC; i++) {
    for (n = 0; n < 1000 && (getline line < ARGV[i]) > 0; n++) {
      if (index(line, "\177ELF") || length(line) > 2000) break
      if (n == 0 && line ~ /^#!/ && line !~ /[\/ ](ba|da|a|z|k)?sh([ \t\r]|$)/) break
      if (line !~ /^[ \t\r]*(#|$)/) print ARGV[i] "\t" line
    }
    close(ARGV[i])
  }
}'

# fd_read_scripts PATH...: one that ends in a slash stands for what `run-parts` would run in it.
fd_read_scripts() {
  for fd_path do
    shift
    case $fd_path in
      */) for fd_file in "$fd_path"*; do
          if [ -f "$fd_file" ] && [ -r "$fd_file" ] && [ -x "$fd_file" ]; then set -- "$@" "$fd_file"; fi
        done;;
      *) if [ -f "$fd_path" ] && [ -r "$fd_path" ]; then set -- "$@" "$fd_path"; fi;;
    esac
  done
  [ $# = 0 ] || awk "$fd_scripts_code" "$@" || { fd_why='awk is missing, or failed'; return 1; }
}
