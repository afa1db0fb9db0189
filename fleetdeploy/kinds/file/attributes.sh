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

# fd_attributes_below NAME FOLDER FIND_ARGUMENTS...
# shellcheck disable=SC2086
fd_attributes_below() {
  fd_name=$1; shift
  [ -z "$fd_acl" ] || fd_frame "$fd_name acl" fd_find "$@" ! -type l -exec $fd_acl {} +
  [ -z "$fd_capabilities" ] || fd_frame "$fd_name capabilities" fd_find "$@" -type f -exec $fd_capabilities {} +
}
