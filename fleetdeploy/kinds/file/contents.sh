# Reads every file and link below a folder, for a first walk. It follows listing.sh.
# shellcheck disable=SC2016,SC2154

# fd_in_blocks COMMAND...: gathers its output, and keeps its status. sha256sum writes line by line, and a packet
# for each line would take most of the controller's time.
fd_in_blocks() {
  fd_has dd || { "$@"; return; }
  { fd_ended=$({ { ("$@"); echo $? >&6; } | { dd ibs=8192 obs=8192 2>/dev/null || cat; } >&7; } 6>&1); } 7>&1
  return "${fd_ended:-97}"
}

# fd_named_contents FOLDER FIND_ARGUMENTS...: a file whose name the tool respells gets no hash here, and is then
# asked for alone.
# shellcheck disable=SC2086
fd_named_contents() { fd_find "$@" -type f -exec $fd_sha {} + -o -type l -exec sh -c "$fd_targets" sh {} +; }

# Prints `=`, the files' sums in base64, and a line for each name. Should one fail, all are left to sha256sum.
fd_by_openssl='{ sums=$(openssl dgst -sha256 -binary "$@" | { base64 -w0 || base64; }); } 2>/dev/null
[ ${#sums} = $((($# * 32 + 2) / 3 * 4)) ] || exec $0 "$@"
printf "%s\n" "=$sums" "$@"'

# fd_all_contents FOLDER FIND_ARGUMENTS...: openssl is over twice as fast as sha256sum, and spelling sums slows it.
fd_all_contents() {
  { fd_has openssl && fd_has base64; } || { fd_in_blocks fd_named_contents "$@"; return; }
  fd_named_contents "$@" -type f ! -path '*
*' -exec sh -c "$fd_by_openssl" "$fd_sha" {} + -o
}

# Reads each entry's path, after a letter for its type unless it is a plainly named file, and then `z` if all were
# found. It prints what `fd_all_contents` does. On descriptor 5 it gives the ground, as `fd_ground` does; the folders'
# inodes; and `unmarked` if no entry has an ACL or a capability.
# The numbers of llistxattr and statfs go by perl's own ELF header: 64-bit x86 or ARM. Anywhere else it does nothing.
fd_reader='($sha, $targets) = @ARGV; binmode STDIN; binmode STDOUT; $| = 1; $/ = "\0"; $names = " " x 999;
open TOLD, ">&=5" and binmode TOLD or exit 2;
open SELF, "</proc/self/exe" and binmode SELF and read SELF, $header, 20;
($call, $statfs) = @{{"2 62", [195, 137], "2 183", [12, 43]}->{join " ", unpack "x4 C x13 v", $header} || []};
$^O eq "linux" and $call and not syscall $statfs, $here = ".", $names or exit 2;
printf TOLD "%d %x %s\n", time, unpack("L", $names), (stat ".")[0];
sub run { system @_ and $status = 1 }
sub by_openssl {
  defined($child = open SUMS, "-|") or return;
  $child or open STDERR, ">/dev/null" and exec qw(openssl dgst -sha256 -binary), @files or exit 1;
  binmode SUMS; $count = read SUMS, $sums, 32 * @files + 1;
  close SUMS and $count == 32 * @files or return;
  $sums = substr pack("u", $sums), 1; $sums =~ s/\n.?//g; $sums =~ tr|` -_|AA-Za-z0-9+/|;
  $padding = -$count % 3; substr($sums, length($sums) - $padding) = "=" x $padding;
  print join "\n", "=$sums", @files, ""
}
while (read STDIN, $batch, 50000) {
  $batch .= <STDIN> if substr($batch, -1) ne "\0";
  @files = @odd = @links = @rest = ();
  for (split /\0/, $batch) {
    if (ord == 46) { push @files, $_; next }
    $type = substr $_, 0, 1, "";
    if ($type eq "z") { $is_whole = 1 } elsif ($type eq "l") { push @links, $_ }
    elsif ($type eq "f") { push @odd, $_ } else { push @rest, $_; push @folders, $_ if $type eq "d" }
  }
  for (@files, @odd, @rest) {
    last if $is_marked;
    $length = syscall $call, $_, $names, 999 or next;
    $is_marked = 1 if $length < 0 or substr($names, 0, $length) =~ /posix_acl|capability/;
  }
  run "sh", "-c", $targets, "sh", @links if @links;
  push @odd, @files if @files and not by_openssl;
  run split(" ", $sha), @odd if @odd;
}
for (@folders) { @stat = lstat and print TOLD "=d0:0:0:0:$stat[0]:$stat[1]:0:0:$_//\n" }
print TOLD $is_whole && !$is_marked ? "unmarked" : "read";
exit($status || !$is_whole)'

# fd_contents_by_perl FOLDER FIND_ARGUMENTS...: it takes GNU's `find`, and spares two more walks.
fd_contents_by_perl() {
  cd "$1" || exit 99; shift
  { find "$@" -type f ! -path '*
*' -print0 -o -printf '%y%p\0' && printf 'z\0'; } | perl -e "$fd_reader" "$fd_sha" "$fd_targets"
}
