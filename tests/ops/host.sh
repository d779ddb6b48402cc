#!/bin/sh
# host.sh FOLDER NAME: the first process of a test host, in new namespaces. Its disk is FOLDER.
set -eu
hostname "$2"
mount --bind "$1/home" /home  # and not over /root, where Python may be
echo 'root:x:0:0::/home:/bin/bash' | cat - /etc/passwd > /home/passwd
mount --bind /home/passwd /etc/passwd
mount -t tmpfs tmpfs /run
mount --bind "$1/tmp" /tmp
mkdir /run/sshd
ip link set lo up
echo ready
read -r address
ip address add "$address/24" dev eth0
ip link set eth0 up
/usr/sbin/sshd -D -e -f /home/sshd_config &
wait  # as the first process, a shell also reaps the orphans
