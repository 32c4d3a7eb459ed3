package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// The peers get the same guest and machine, a network that is up already, the
// image in the pool already, and the cheapest test that cloud-init is done.
const (
	peerAddress = "192.168.121.10"
	peerMAC     = "52:54:00:be:4c:01"
	awaitDone   = "until test -e /run/cloud-init/result.json; do sleep 0.5; done"
	peerLimit   = 15 * time.Minute
)

const peerSetup = `
ssh-keygen -q -t ed25519 -N '' -f key
printf '#cloud-config\nusers: [{name: dev, shell: /bin/bash, sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: ["%s"]}]\n' "$(cat key.pub)" >user-data
printf 'instance-id: peer\nlocal-hostname: peer\n' >meta-data
virsh -q pool-create-as default dir --target "$POOL" --build
xorriso -as mkisofs -quiet -V cidata -J -r -o "$POOL/seed.iso" user-data meta-data 2>/dev/null
cp "$IMAGE" "$POOL/base.qcow2"
virsh -q pool-refresh default
cat >network.xml <<XML
<network><name>peers</name><forward mode='nat'/><bridge stp='off'/>
<ip address='192.168.121.1' netmask='255.255.255.0'><dhcp>
<range start='192.168.121.100' end='192.168.121.200'/><host mac='$MAC' ip='$ADDRESS'/>
</dhcp></ip></network>
XML
virsh -q net-define network.xml
virsh -q net-start peers
box=$VAGRANT_HOME/boxes/guest/0/libvirt
mkdir -p "$box"
ln -s "$IMAGE" "$box/box.img"
echo '{"provider": "libvirt", "format": "qcow2", "virtual_size": 20}' >"$box/metadata.json"
cat >Vagrantfile <<RUBY
Vagrant.configure("2") do |config|
  config.vm.box = "guest"
  config.vm.box_check_update = false
  config.vm.boot_timeout = 900
  config.vm.synced_folder ".", "/vagrant", disabled: true
  config.vm.allow_fstab_modification = false
  config.ssh.username = "dev"
  config.ssh.private_key_path = "key"
  config.ssh.insert_key = false
  config.vm.provision "shell", privileged: false, inline: "$AWAIT_DONE"
  config.vm.provider :libvirt do |libvirt|
    libvirt.driver = "$TYPE"
    libvirt.cpu_mode = "$CPU"
    libvirt.machine_type = "q35"
    libvirt.cpus = 1
    libvirt.memory = 1024
    libvirt.graphics_type = "none"
    libvirt.random model: "random"
    libvirt.management_network_name = "peers"
    libvirt.management_network_keep = true
    libvirt.storage :file, path: "seed.iso", type: "raw", size: "1M", allow_existing: true
  end
end
RUBY
`

const virtInstall = `virt-install --quiet --name peer --import --osinfo debian11 --virt-type "$TYPE" --cpu "mode=$CPU" --vcpus 1 --memory 1024 \
  --disk "pool=default,size=20,backing_store=$POOL/base.qcow2,backing_format=qcow2,bus=virtio" --disk "$POOL/seed.iso,device=disk,bus=virtio,readonly=on" \
  --network "network=peers,mac=$MAC" --graphics none --noautoconsole`

// peers runs virt-install and Vagrant.
type peers struct {
	dir string
	env []string
}

func (b *bench) newPeers(image string, kvm bool) (*peers, error) {
	for _, program := range []string{"virt-install", "vagrant", "xorriso"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("%w: run `test/deps/install bench`", err)
		}
	}
	p := &peers{dir: filepath.Join(b.dir, "peers")}
	domainType, cpu := "qemu", "maximum"
	if kvm {
		domainType, cpu = "kvm", "host-passthrough"
	}
	p.env = append(os.Environ(), "HOME="+p.dir, "VAGRANT_HOME="+p.dir+"/vagrant", "VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_DEFAULT_PROVIDER=libvirt",
		"IMAGE="+image, "POOL=/var/lib/libvirt/images/peers", "MAC="+peerMAC, "ADDRESS="+peerAddress, "TYPE="+domainType, "CPU="+cpu, "AWAIT_DONE="+awaitDone)
	if err := os.Mkdir(p.dir, 0o755); err != nil {
		return nil, err
	}
	return p, p.shell(peerSetup)
}

func (p *peers) shell(script string) error {
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Env = p.dir, p.env
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%.60s: %w\n%s", script, err, output)
	}
	return nil
}

func (p *peers) virtInstall() (stages, error) {
	clock := startStages("virt-install")
	if err := p.shell(virtInstall); err != nil {
		return nil, err
	}
	clock.next("boot, until sshd listens")
	err := retry(200*time.Millisecond, func() error {
		conn, err := net.DialTimeout("tcp", peerAddress+":22", time.Second)
		if err == nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	clock.next("login, and the rest of cloud-init")
	err = retry(time.Second, func() error {
		return p.shell(`ssh -F /dev/null -i key -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "dev@$ADDRESS" "$AWAIT_DONE"`)
	})
	return clock.stop(), errors.Join(err, p.shell("virsh -q destroy peer; virsh -q undefine peer --storage vda"))
}

func (p *peers) vagrant() (stages, error) {
	clock := startStages("vagrant up")
	err := p.shell("vagrant up --no-tty")
	return clock.stop(), errors.Join(err, p.shell("vagrant destroy --force"))
}

func retry(pause time.Duration, try func() error) error {
	for began := time.Now(); ; time.Sleep(pause) {
		if err := try(); err == nil || time.Since(began) > peerLimit {
			return err
		}
	}
}
