# Queries a database in place, as it may also hold credentials, and leaves no file beside it. Needs read.sh.

# The readers take URI FIRST_STATEMENT QUERY. None closes the database, which would have SQLite tidy the -wal away.
fd_sqlite3() {
  printf '%s\n' '.timeout 5000' '.dbconfig no_ckpt_on_close on' "$2" "$3;" | sqlite3 -init /dev/null -batch "$1"
}
fd_python3() {
  python3 -I -B -c 'import os, sqlite3, sys
try:
    database = sqlite3.connect(sys.argv[1], uri=True)
    database.execute(sys.argv[2])
    for row in database.execute(sys.argv[3]): print(row[0])
except sqlite3.Error as error: sys.exit(str(error))
sys.stdout.flush(); os._exit(0)' "$@"
}
fd_node() {
  NODE_OPTIONS='' NODE_DISABLE_COMPILE_CACHE=1 "$fd_node" --no-warnings -e 'try {
    const [uri, first, query] = process.argv.slice(1);
    const database = globalThis.kept = new (require("node:sqlite").DatabaseSync)(uri, {readOnly: true});
    database.exec("pragma busy_timeout=5000;" + first);
    const lines = database.prepare(query).all().map(row => Object.values(row)[0] + "\n");
    process.stdout.write(lines.join(""), () => process.exit(0));
  } catch (error) { console.error(error.message); process.exit(1); }' "$@"
}

# fd_stamp FILE: the sizes and times of the database and the files beside it.
fd_stamp() {
  for fd_each in "$1" "$1"-*; do
    [ ! -e "$fd_each" ] || stat -c '%s %y' "$fd_each" 2>/dev/null || stat -f '%z %Fm' "$fd_each"
  done
}

# fd_query READER FILE QUERY: sets fd_rows to the answer, or to the error.
# Even a read-only open makes -wal and -shm files where there are none, and `immutable` misses the rows that are
# still in the -wal. So how it is opened depends on which are there. A way with no lock fails if a writer came by.
fd_query() {
  fd_first='' fd_locks='' fd_was=$(fd_stamp "$2")
  fd_uri=$(printf %s "$2" | sed 's/%/%25/g; s/?/%3f/g; s/#/%23/g')
  if [ -e "$2-wal" ] && [ -e "$2-shm" ]; then fd_how='readonly_shm=1' fd_locks=1
  elif [ -s "$2-wal" ]; then fd_how='vfs=unix-none' fd_first='pragma locking_mode=exclusive;'
  elif [ -s "$2-journal" ]; then fd_how='cache=private' fd_locks=1
  else fd_how='immutable=1'; fi
  fd_rows=$("fd_$1" "file:$fd_uri?mode=ro&$fd_how" "$fd_first" "$3" 2>&1) || return 2
  [ -n "$fd_locks" ] || [ "$fd_was" = "$(fd_stamp "$2")" ] || { fd_rows='it kept changing'; return 2; }
}

# fd_sql FILE QUERY NODE: tries each reader twice. NODE is that program's path, if it is not on the PATH.
fd_sql() {
  { [ -f "$1" ] && [ -r "$1" ]; } || { (fd_read "$1") >/dev/null; return 1; }
  fd_file=$(fd_resolve "$1" 2>/dev/null) || fd_file=$1
  fd_why='' fd_node=node; [ ! -x "$3" ] || fd_node=$3
  for fd_tool in sqlite3 python3 node; do
    if [ $fd_tool = node ]; then fd_has "$fd_node"; else fd_has $fd_tool; fi || continue
    if fd_query $fd_tool "$fd_file" "$2" || fd_query $fd_tool "$fd_file" "$2"; then
      printf '%s\n' "$fd_rows"; return
    fi
    fd_why=${fd_why:-$fd_tool: $(printf '%s\n' "$fd_rows" | grep -v -e '^row:' -e no_ckpt | head -n 1)}
  done
  echo "${fd_why:-reading it takes sqlite3, python3 or node, and there is none on the PATH}" >&2; return 2
}
