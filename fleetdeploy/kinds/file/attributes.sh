# Reads ACLs and capabilities, where Linux's tools for them are installed. It follows listing.sh.
# Sets: fd_acl and fd_capabilities, the command for each, or nothing.
# shellcheck disable=SC2154
fd_acl='' fd_capabilities=''
case $fd_stat in -c*)
  ! fd_has getfacl || fd_acl='getfacl -spE'
  for fd_tool in getcap /usr/sbin/getcap /sbin/getcap; do
    if fd_has "$fd_tool"; then fd_capabilities=$fd_tool; break; fi
  done
esac

# fd_attributes_of NAME PATH...: they are given from the root.
# shellcheck disable=SC2086
fd_attributes_of() {
  fd_name=$1; shift
  [ -z "$fd_acl" ] || fd_frame "$fd_name acl" fd_from_root $fd_acl "$@"
  if [ -z "$fd_capabilities" ] || fd_are_folders "$@"; then fd_tell "$fd_name capabilities"
  else fd_frame "$fd_name capabilities" fd_from_root $fd_capabilities "$@"; fi
}

# Succeeds if none of the files has either. That takes one llistxattr each, where the tools make six calls.
# Its number goes by the class and machine in perl's own ELF header: 64-bit x86 or ARM.
# shellcheck disable=SC2016
fd_unmarked='open F, "</proc/self/exe" and read F, $header, 20 or exit 1;
$call = {"2 62", 195, "2 183", 12}->{join " ", unpack "x4 C x13 v", $header} and $^O eq "linux" or exit 1;
$names = " " x 999;
for (@ARGV) {
  $length = syscall $call, $_, $names, 999 or next;
  exit 1 if $length < 0 or substr($names, 0, $length) =~ /posix_acl|capability/
}'

# fd_has_no_attributes FOLDER FIND_ARGUMENTS...: most folders have none.
fd_has_no_attributes() {
  [ "$fd_finder" = gnu ] && [ -n "$fd_acl$fd_capabilities" ] && fd_has perl &&
    (fd_find "$@" ! -type l -exec perl -e "$fd_unmarked" {} +) >/dev/null 2>&1
}

# fd_attributes_below NAME FOLDER FIND_ARGUMENTS...
# shellcheck disable=SC2086
fd_attributes_below() {
  fd_name=$1; shift
  if fd_has_no_attributes "$@"; then fd_tell "$fd_name acl"; fd_tell "$fd_name capabilities"; return; fi
  [ -z "$fd_acl" ] || fd_frame "$fd_name acl" fd_find "$@" ! -type l -exec $fd_acl {} +
  [ -z "$fd_capabilities" ] || fd_frame "$fd_name capabilities" fd_find "$@" -type f -exec $fd_capabilities {} +
}
