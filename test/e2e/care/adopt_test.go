//go:build e2e

package care

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

func TestAdopting(t *testing.T) {
	t.Parallel()
	for i, tool := range []struct {
		name string
		make func(*theirs) string
		// unchanged is how the tool says that the VM is still its own.
		unchanged string
	}{
		{"virt-install", func(o *theirs) string { return o.virtInstall(192) }, "true"},
		{"vagrant", (*theirs).vagrant, "vagrant status | grep -w running"},
		{"provider", (*theirs).provider08, "tofu plan -detailed-exitcode"},
	} {
		t.Run(tool.name, func(t *testing.T) {
			o := newTheirs(t, tool.name, 140+i, "tiny")
			domain := tool.make(o)
			boot := o.ssh(domain, "echo mine >/note; cat /proc/sys/kernel/random/boot_id")
			definition, files := harness.Virsh(t, "dumpxml", "--inactive", domain), o.sh(`ls "$POOL"`)

			// The documented command, in a folder without a manifest.
			o.Env = append(o.Env, "VIRTSPACE_PROJECT="+o.Name)
			o.sh(`rm virtspace.yaml; "$1" adopt "$2" --as old >>virtspace.yaml`, harness.Binary(), domain)
			o.Converged()
			o.Run("adopt", domain).Fails(t, "is already workspace old")
			harness.Equal(t, "what was made for it", len(o.Objects()), 0)
			harness.Equal(t, "its address", o.List()["old"].IP+"/24", o.sh(`virsh -q domifaddr "$1" | awk '{print $4}'`, domain))
			o.OK("gc", "--yes")
			o.OK("backup", "-o", "old.tar.zst").OK(t, "no agent to freeze")
			o.OK("adopt", "--release", "old")
			harness.Equal(t, "its definition, given back", harness.Virsh(t, "dumpxml", "--inactive", domain), definition)
			harness.Equal(t, "the guest's boot", o.ssh(domain, "cat /proc/sys/kernel/random/boot_id"), boot)
			o.sh(tool.unchanged)

			harness.Equal(t, "the entry, which the manifest has", o.OK("adopt", domain, "--as", "old").OK(t, "To add the agent").Stdout, "")
			edit(t, o.Project, "192MiB", "224MiB")
			o.OK("up", "--restart")
			harness.Equal(t, "its data", o.ssh(domain, "cat /note"), "mine")
			o.Converged()
			o.Run("down").Fails(t, "needs confirmation")
			o.OK("down", "--yes")
			o.OK("gc", "--yes")
			harness.Equal(t, "its files after down", o.sh(`ls "$POOL"`), files)
			o.Run("up").Fails(t, "virtspace adopt")
		})
	}
}

func TestTheAgentIsAddedAsAdoptSays(t *testing.T) {
	harness.Long(t, "Debian boots three times")
	t.Parallel()
	o := newTheirs(t, "agentless", 144, "debian-cloud")
	domain := o.virtInstall(768)
	o.ssh(domain, "cloud-init status --wait || true")
	appendTo(t, o.Project, o.OK("adopt", domain, "--as", "old").Stdout+withAgent)
	o.OK("up", "--restart", "--no-wait")
	o.ssh(domain, workspace.HowToAddAgent[strings.LastIndex(workspace.HowToAddAgent, "\n")+1:])
	o.OK("wait")
	o.OK("restart")
	harness.Equal(t, "its login and its name", o.Shell("old", "id -un; hostname"), "root\ntheirs")
	o.Converged()
	o.OK("adopt", "--release", "old")
	harness.Virsh(t, "destroy", domain)
}

const withAgent = "    agent: {enabled: true}\n"

func TestTheWholeLifeOfAVM(t *testing.T) {
	harness.Long(t, "it repeats the other tests' verbs on one VM")
	t.Parallel()
	there, o := harness.SecondHost(t), newTheirs(t, "life", 145, "tiny")
	p, domain := o.Project, o.virtInstall(192)
	o.ssh(domain, "true")
	appendTo(t, p, p.OK("adopt", domain, "--as", "nas").Stdout+withAgent)
	p.OK("up", "--restart", "--no-wait")
	o.ssh(domain, `mkdir -p /mnt && mount -r `+bySerial("vs-tools")+` /mnt && /mnt/agent-amd64 install && umount /mnt &&
		sed -i 's|^wait$|wait; /usr/local/bin/virtspace-agent start|' /etc/init.d/local && sync`)
	p.OK("wait")

	// This guest has its host name from the seed, which stays behind.
	state := `cat /note; sha256sum <` + dataDisk + `; ` + strings.TrimPrefix(identityOf, "hostname; ")
	root(p, "nas", `dd if=/dev/urandom of=`+dataDisk+` bs=1M count=8; echo one >/note`)
	p.OK("backup", "nas", "-o", "1.tar.zst").OK(t, "lacks the read-only or shared disk").Lacks(t, "power cut")
	root(p, "nas", `dd if=/dev/urandom of=`+dataDisk+` bs=1M count=1 seek=20; echo two >>/note`)
	written := root(p, "nas", state)
	p.OK("backup", "nas", "--since", "1.tar.zst", "-o", "2.tar.zst").OK(t, "as changes")

	edit(t, p, "  nas:\n", "  attic:\n    renamed_from: nas\n")
	p.OK("up")
	harness.Equal(t, "the renamed guest", root(p, "attic", state), written)

	p.Run("move", "attic", "--to", there.URI, "--yes").Fails(t, "network life", "net-define")
	there.Virsh("net-define", o.network)
	there.Virsh("net-start", "life")
	p.OK("move", "attic", "--to", there.URI, "--yes")
	harness.Equal(t, "the first host's workspaces", len(p.List()), 0)
	p.Env = append(p.Env, "VIRTSPACE_URI="+there.URI)
	harness.Equal(t, "the moved guest", root(p, "attic", state), written)
	p.Converged()

	p.OK("down", "--yes")
	p.OK("disk", "rm", "attic/vda", "attic/vdc", "--yes")
	if left, _ := filepath.Glob(there.PoolDir + "/*.life.*"); len(left) > 0 {
		t.Fatalf("the second host still has %v", left)
	}
	p.OK("restore", "1.tar.zst", "2.tar.zst")
	harness.Equal(t, "the restored guest", root(p, "attic", state), written)
	p.Converged()
}
