# The first process of a test host. Arguments: its disk, its name, and folders to share with it.
read -r pid _ < /proc/self/stat
disk=$1
echo "$2" > /proc/sys/kernel/hostname
shift 2

mount --bind "$disk" "$disk"
cd "$disk"
mkdir -p usr proc sys old run/sshd etc/alternatives
for name in bin sbin lib lib64; do ln -sfn "usr/$name" "$name"; done
for folder in usr sys etc/alternatives; do mount --bind -o ro "/$folder" "$folder"; done
mount -t proc proc proc
# A plain Python: none of this machine's packages.
for folder in usr/local usr/lib/python3/dist-packages; do
    [ ! -d "$folder" ] || mount -t tmpfs -o ro empty "$folder"
done
cp -a /etc/ld.so.cache etc/
cp -a --remove-destination /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev/
for folder; do mount --bind --mkdir "$folder" ".$folder"; done
pivot_root . old
umount --lazy /old
cd /

/usr/sbin/sshd -E /run/sshd.log < /dev/null >&2
# sshd listens only after it has gone to the background.
until [[ $(< /proc/net/tcp) == *:0016\ * ]]; do
    (( SECONDS < 60 ))
    sleep 0.01
done
echo "$pid"
read -r _
