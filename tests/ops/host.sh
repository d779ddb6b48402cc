#!/bin/sh
# host.sh FOLDER NAME SHARED...: the first process of a test host, in new namespaces. Its /home and /tmp are
# those in FOLDER. The SHARED folders stay where they are, even if that is in one of the two.
set -eu
disk=$1
hostname "$2"
shift 2
for shared in "$@"; do
    mkdir -p "$disk$shared"
    mount --bind "$shared" "$disk$shared"
done
mount --rbind "$disk/home" /home
echo 'root:x:0:0::/home:/bin/bash' | cat - /etc/passwd > /home/passwd
mount --bind /home/passwd /etc/passwd
mount -t tmpfs tmpfs /run
mount --rbind "$disk/tmp" /tmp
mkdir /run/sshd
ip link set lo up
echo ready
read -r address
ip address add "$address/24" dev eth0
ip link set eth0 up
/usr/sbin/sshd -D -e -f /home/sshd_config &
wait  # as the first process, a shell also reaps the orphans
