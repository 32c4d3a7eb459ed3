package main

import (
	"fmt"
	"time"

	"github.com/virtspace/virtspace/test/harness"
)

func init() { register("backup", backup) }

// backup copies a running guest with 2 GiB of programs and libraries on its data disk.
func backup(b *bench) error {
	image, err := guest("tiny")
	if err != nil {
		return err
	}
	var times [2]float64
	for i, size := range []string{"20GiB", "2TiB"} {
		p, err := b.project(fmt.Sprint("backup-", i), fmt.Sprintf("workspaces: {vm: {image: %q, cpus: 1, memory: 192MiB, disk: 256MiB, disks: [{name: data, size: %s}]}}", image, size))
		if err != nil {
			return err
		}
		disk := fmt.Sprintf("%s/vs1.backup-%d.*data.qcow2", harness.PoolDir, i)
		if _, err := p.timed(`virtspace up --no-start; while tar -c /usr/bin /usr/lib; do :; done 2>/dev/null | head -c 2G >data
			qemu-img convert -n -f raw -O qcow2 data ` + disk + `; rm data; virtspace start`)(); err != nil {
			return err
		}
		var peak float64
		ours := func() (time.Duration, error) {
			run, err := p.run("backup", "--yes", "-o", "ours.tar.zst")
			peak = max(peak, float64(run.peakBytes)/1e6)
			return run.took, err
		}
		// qemu-img cannot write to a pipe, so its copy goes through a file, as ours does.
		samples, err := b.inTurn(ours, p.timed(`qemu-img convert -U -O qcow2 `+disk+` flat; zstd -qf flat -o theirs.zst; sync theirs.zst; rm flat`))
		if err != nil {
			return err
		}
		times[i] = b.median("backup, on a disk of "+size, samples[0])
		b.atMost("backup / qemu-img convert and zstd", times[i]/b.median("qemu-img convert and zstd", samples[1]), 1.5)
		b.atMost("MB resident", peak, 150)
		if _, err := p.timed("virtspace down --yes; rm ours.tar.zst theirs.zst")(); err != nil {
			return err
		}
	}
	b.atMost("100 times the virtual size / the time", times[1]/times[0], 1.5)
	return nil
}
