//go:build e2e

package care

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// theirs is what somebody else's tool needs to make a VM: a pool, a network, and a seed that lets root in.
type theirs struct {
	t *testing.T
	*harness.Project
	// pool has base.qcow2 and seed.iso. It and the network have the project's name.
	pool, network string
}

func newTheirs(t *testing.T, name string, subnet int, guest string) *theirs {
	o := &theirs{t: t, Project: harness.NewProject(t, name, "workspaces:\n"), pool: "/var/lib/libvirt/images/" + name}
	o.network = o.WriteFile("network.xml", fmt.Sprintf(`<network><name>%s</name><forward mode='nat'/><bridge stp='off'/>
		<ip address='192.168.%[2]d.1' netmask='255.255.255.0'><dhcp><range start='192.168.%[2]d.10' end='192.168.%[2]d.99'/></dhcp></ip></network>`, name, subnet))
	o.Env = []string{"LIBVIRT_DEFAULT_URI=qemu:///system", "NAME=" + name, "POOL=" + o.pool}
	o.sh(`virsh -q net-define network.xml && virsh -q net-start "$NAME" && virsh -q pool-create-as "$NAME" dir --target "$POOL" --build
		ssh-keygen -q -t ed25519 -N '' -f key
		printf '#!/bin/sh\nmkdir -p /root/.ssh; echo "%s" >>/root/.ssh/authorized_keys; sync\n' "$(cat key.pub)" >user-data
		printf 'instance-id: theirs\nlocal-hostname: theirs\n' >meta-data
		xorriso -as mkisofs -quiet -V cidata -J -r -o "$POOL/seed.iso" user-data meta-data
		cp "$1" "$POOL/base.qcow2" && virsh -q pool-refresh "$NAME"`, harness.Guest(t, guest))
	return o
}

func (o *theirs) sh(script string, args ...string) string {
	o.t.Helper()
	return strings.TrimSpace(harness.Finish(o.t, o.Program("sh", append([]string{"-ec", script, "sh"}, args...)...)).OK(o.t).Stdout)
}

// ssh is how its owner has always logged in.
func (o *theirs) ssh(domain, script string) (output string) {
	o.t.Helper()
	const login = `ssh -n -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes -o LogLevel=error -o ConnectTimeout=20 \
		"root@$(virsh -q domifaddr "$1" | awk -F '[ /]+' '{ip = $5} END {print ip}')" "$2"`
	o.sh(`virsh -q domid "$1"; for try in $(seq 300); do (set -- "$1" true; `+login+`) && exit; sleep 1; done; exit 1`, domain)
	return o.sh(login, domain, script)
}

func (o *theirs) virtInstall(mebibytes int) (domain string) {
	o.sh(`virt-install --quiet --name "$NAME-vm" --import --osinfo debian11 --virt-type qemu --vcpus 1 --memory "$1" --graphics vnc --noautoconsole \
		--disk "pool=$NAME,size=3,backing_store=$POOL/base.qcow2,backing_format=qcow2,bus=virtio" --disk "$POOL/seed.iso,device=disk,bus=virtio,readonly=on" \
		--disk "pool=$NAME,size=0.05,format=raw,bus=virtio,serial=data" --network "network=$NAME"`, fmt.Sprint(mebibytes))
	return o.Name + "-vm"
}

func (o *theirs) vagrant() (domain string) {
	o.WriteFile("Vagrantfile", `Vagrant.configure("2") do |config|
  config.vm.box = "guest"
  config.vm.box_check_update = false
  config.vm.guest = :linux
  config.vm.synced_folder ".", "/vagrant", disabled: true
  config.vm.allow_fstab_modification = false
  config.ssh.username = "root"
  config.ssh.shell = "sh"
  config.ssh.private_key_path = "key"
  config.ssh.insert_key = false
  config.vm.provider :libvirt do |libvirt|
    libvirt.driver = "qemu"
    libvirt.cpu_mode = "custom"
    libvirt.memory = 192
    libvirt.default_prefix = ENV["NAME"] + "_"
    libvirt.storage_pool_name = ENV["NAME"]
    libvirt.management_network_name = ENV["NAME"]
    libvirt.management_network_keep = true
    libvirt.storage :file, path: "seed.iso", type: "raw", size: "1M", allow_existing: true
  end
end
`)
	o.Env = append(o.Env, "VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_DEFAULT_PROVIDER=libvirt")
	o.sh(`box=$HOME/.vagrant.d/boxes/guest/0/libvirt; mkdir -p "$box"; cp "$POOL/base.qcow2" "$box/box.img"
		echo '{"provider": "libvirt", "format": "qcow2", "virtual_size": 1}' >"$box/metadata.json"; vagrant up --no-tty`)
	return o.Name + "_default"
}

func (o *theirs) provider08() (domain string) {
	o.Env = append(o.Env, "TF_CLI_CONFIG_FILE="+harness.EngineConfig(o.t, harness.ProviderMirror(o.t, "dmacvicar/libvirt/0.8.3")))
	o.WriteFile("main.tf", fmt.Sprintf(`terraform {
  required_providers {
    libvirt = { source = "dmacvicar/libvirt", version = "0.8.3" }
  }
}
resource "libvirt_volume" "root" {
  name             = "root"
  pool             = %[1]q
  base_volume_name = "base.qcow2"
}
resource "libvirt_domain" "vm" {
  name   = "%[1]s-vm"
  type   = "qemu"
  memory = 192
  disk { volume_id = libvirt_volume.root.id }
  disk { volume_id = %[2]q }
  network_interface { network_name = %[1]q }
  graphics { type = "vnc" }
  console {
    type        = "pty"
    target_port = "0"
  }
}
`, o.Name, filepath.Join(o.pool, "seed.iso")))
	o.sh(`tofu init -input=false && tofu apply -input=false -auto-approve`)
	return o.Name + "-vm"
}
