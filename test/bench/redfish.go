package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
)

func init() { register("redfish", redfish) }

type ironicNode struct {
	Info struct {
		Address  string `json:"redfish_address"`
		System   string `json:"redfish_system_id"`
		Username string `json:"redfish_username"`
		Password string `json:"redfish_password"`
	} `json:"driver_info"`
}

// redfish reads the power of 200 nodes, one after the other and each way over one connection.
func redfish(b *bench) error {
	p, err := b.project("redfish", "workspaces: {node: {blank: true, bmc: true, count: 200, running: false, disk: 1GiB}}")
	if err != nil {
		return err
	}
	serve := p.command("serve")
	link, err := serve.StdoutPipe()
	if err != nil {
		return err
	}
	if err := serve.Start(); err != nil {
		return err
	}
	_, linkErr := bufio.NewReader(link).ReadString('\n')
	_, upErr := p.run("up")
	listed, listErr := p.command("inventory", "--format", "ironic", "--credentials", "-o", "json").Output()
	authority, authorityErr := p.command("inventory", "--format", "bmc-ca").Output()
	var inventory struct{ Nodes []ironicNode }
	daemon := rpc.NewWithDialer(dialers.NewLocal())
	if err := errors.Join(linkErr, upErr, listErr, authorityErr, json.Unmarshal(listed, &inventory), daemon.Connect()); err != nil {
		return err
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(authority)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}

	const rounds = 10
	each := func(read func(ironicNode) error) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			began := time.Now()
			for i := range rounds * len(inventory.Nodes) {
				if err := read(inventory.Nodes[i%len(inventory.Nodes)]); err != nil {
					return 0, err
				}
			}
			return time.Since(began), nil
		}
	}
	samples, err := b.inTurn(each(func(node ironicNode) error { return readPower(client, node) }), each(func(node ironicNode) error {
		domain, err := daemon.DomainLookupByName(node.Info.Username)
		if err == nil {
			_, _, err = daemon.DomainGetState(domain, 0)
		}
		return err
	}))
	if err != nil {
		return err
	}
	ours := b.median("the power of 200 nodes by Redfish, ten times", samples[0])
	b.atMost("that / the bare libvirt calls", ours/b.median("the same by a look-up and a GetState each", samples[1]), 2)
	peak, err := peakMB(serve.Process.Pid)
	b.atMost("the most MB that serve has had resident", peak, 100)
	return err
}

func readPower(client *http.Client, node ironicNode) error {
	request, err := http.NewRequest(http.MethodGet, node.Info.Address+node.Info.System, nil)
	if err != nil {
		return err
	}
	request.SetBasicAuth(node.Info.Username, node.Info.Password)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var system struct{ PowerState string }
	text, err := io.ReadAll(response.Body)
	if err = errors.Join(err, json.Unmarshal(text, &system)); err == nil && system.PowerState != "Off" {
		err = fmt.Errorf("%s answered %s", node.Info.System, text)
	}
	return err
}
