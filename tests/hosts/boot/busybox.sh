# Process 1 of a host that has BusyBox and dropbear, and nothing else. $3 is its port.
. "$(dirname "$0")/first-process.sh"

mkdir "$1/root"
mount -n -t tmpfs -o mode=755 tmpfs "$1/root"
cd "$1/root"
mkdir -p bin dev proc run root/.ssh var/spool/cron/crontabs
mkdir -m 1777 tmp
cp -R ../etc .
cp etc/ssh/authorized_keys root/.ssh
cp -a /dev/null /dev/zero /dev/full /dev/urandom /dev/fd /dev/std* dev
mount -n -t proc proc proc
cp "$(command -v busybox)" "$(command -v dropbear)" bin
ldd bin/dropbear | grep -o '/[^ ]*' | xargs cp -L --parents -t .
chroot . /bin/busybox --install -s /bin

# Dropbear reads its key once, so a test that changes the key ends it with SIGTERM.
exec chroot . /bin/sh -c 'while :; do
    dropbear -F -E -s -r /etc/ssh/dropbear_key -P /run/sshd.pid -p "127.0.0.1:$0"
    sleep 0.01
done' "$3"
