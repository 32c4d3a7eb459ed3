//go:build e2e

package metal

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/cluster"
	"github.com/virtspace/virtspace/test/harness"
)

func TestMetal3TakesTheExample(t *testing.T) {
	t.Parallel()
	example := filepath.Join(harness.Root(), "examples", "bare-metal")
	p := harness.NewProject(t, "metal", strings.Replace(harness.Read(t, example+"/virtspace.yaml"), "name: metal\n", "", 1))
	p.WriteFile("nodes.csv", harness.Read(t, example+"/nodes.csv"))
	p.OK("up")
	p.Converged()
	password := bmcOf(t, p, "control0").password
	for _, format := range []string{"baremetalhost", "install-config", "agent-config", "ironic"} {
		p.OK("inventory", "--format", format).OK(t, "fd00:78::11", "system").Lacks(t, password)
	}
	hosts := p.WriteFile("hosts.yaml", p.OK("inventory", "--format", "baremetalhost", "--credentials").OK(t, password).Stdout)

	definition := outsideFile(t, "metal3/metal3.io_baremetalhosts.yaml", "Metal3's CRD")
	c, err := cluster.Start(t.TempDir())
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, c.Stop()) })
	kubectl := func(args ...string) harness.Result { return harness.Finish(t, c.Command("kubectl", args...)) }
	kubectl("create", "--filename", definition).OK(t)
	harness.Eventually(t, "the server knows the kind", func() bool { return kubectl("get", "baremetalhosts").Status == 0 })
	kubectl("apply", "--validate=strict", "--filename", hosts).OK(t)
	kubectl("get", "baremetalhost", "worker1", "--output", "jsonpath={.spec.bootMode} {.spec.bmc.address} {.spec.rootDeviceHints.serialNumber}").
		OK(t, "UEFI redfish-virtualmedia+https://10.78.0.1:7718/redfish/v1/Systems/metal.worker1 system")
}

const ironicConfig = `[DEFAULT]
auth_strategy = noauth
rpc_transport = none
host = localhost
my_ip = 127.0.0.1
state_path = %[1]s
tempdir = %[1]s
enabled_hardware_types = redfish
enabled_boot_interfaces = redfish-virtual-media
enabled_deploy_interfaces = ramdisk
enabled_management_interfaces = redfish
enabled_power_interfaces = redfish
enabled_network_interfaces = noop
enabled_vendor_interfaces = redfish
[api]
host_ip = 127.0.0.1
api_workers = 1
[conductor]
automated_clean = false
[database]
connection = sqlite:///%[1]s/ironic.db
[deploy]
ramdisk_image_download_source = http
http_root = %[1]s
[dhcp]
dhcp_provider = none
[redfish]
use_swift = false
[service_catalog]
auth_type = none
endpoint_override = http://127.0.0.1:6385
[oslo_concurrency]
lock_path = %[1]s
`

func TestIronicManagesANode(t *testing.T) {
	harness.Long(t, "Ironic takes minutes to start and to deploy")
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "ironic", `
network: {cidr: 10.88.0.0/24, cidr6: auto}
workspaces: {node: {blank: true, bmc: true, running: false, cpus: 1, memory: 384MiB, disk: 1GiB, boot: [disk]}}`)
	addBootFiles(t, p)
	startServe(t, p)
	p.OK("up")
	config := p.WriteFile("ironic.conf", fmt.Sprintf(ironicConfig, p.Dir))
	ironic := func(module string, args ...string) *exec.Cmd {
		return p.Program(python, append([]string{"-c", "from ironic.cmd." + module + " import main; main()", "--config-file", config}, args...)...)
	}
	harness.Finish(t, ironic("dbsync", "create_schema")).OK(t)
	harness.Background(t, ironic("singleprocess"))
	api := func(method, path, body string) harness.Result {
		return harness.Exec(t, "curl", "--silent", "--fail-with-body", "--request", method, "--header", "X-OpenStack-Ironic-API-Version: 1.80", "--json", body, "http://127.0.0.1:6385/v1/"+path)
	}
	harness.Eventually(t, "Ironic has its driver", func() bool { return strings.Contains(api("GET", "drivers", "").Stdout, "redfish") })

	// As `baremetal create` does it.
	var inventory struct{ Nodes []map[string]json.RawMessage }
	var ports []map[string]json.RawMessage
	var created map[string]json.RawMessage
	harness.Must(t, json.Unmarshal([]byte(p.OK("inventory", "--format", "ironic", "--credentials", "--ca-file", bmcOf(t, p, "node").ca, "-o", "json").Stdout), &inventory))
	harness.Must(t, json.Unmarshal(inventory.Nodes[0]["ports"], &ports))
	delete(inventory.Nodes[0], "ports")
	post := func(path string, fields map[string]json.RawMessage) string {
		body, err := json.Marshal(fields)
		harness.Must(t, err)
		return api("POST", path, string(body)).OK(t).Stdout
	}
	harness.Must(t, json.Unmarshal([]byte(post("nodes", inventory.Nodes[0])), &created))
	ports[0]["node_uuid"] = created["uuid"]
	post("ports", ports[0])

	ask := func(kind, target, reached string) {
		t.Helper()
		harness.Eventually(t, "Ironic takes "+target, func() bool { return api("PUT", "nodes/node/states/"+kind, `{"target": "`+target+`"}`).Status == 0 })
		harness.Eventually(t, "the node has "+reached, func() bool {
			now := api("GET", "nodes/node?fields=last_error,provision_state,power_state,target_power_state,reservation", "").OK(t, `"last_error": null`).Stdout
			return strings.Contains(now, reached) && strings.Contains(now, `"reservation": null`) && strings.Contains(now, `"target_power_state": null`)
		})
	}
	ask("provision", "manage", `"provision_state": "manageable"`)
	for _, power := range [][2]string{{"power on", "running"}, {"rebooting", "running"}, {"power off", "stopped"}} {
		ask("power", power[0], `"power_state": "`+map[string]string{"running": "power on", "stopped": "power off"}[power[1]])
		harness.Equal(t, "the state after "+power[0], p.List()["node"].State, power[1])
	}
	ask("provision", "provide", `"provision_state": "available"`)
	iso := serveFiles(t, "10.88.0.1:0", p.Dir).url + "/live.iso"
	api("PATCH", "nodes/node", `[{"op": "add", "path": "/instance_info/boot_iso", "value": "`+iso+`"}, {"op": "add", "path": "/driver_info/deploy_iso", "value": "`+iso+`"}]`).OK(t)
	ask("provision", "active", `"provision_state": "active"`)
	awaitConsole(t, p, "node", liveSystemRuns, 1)
	ask("provision", "deleted", `"provision_state": "available"`)
	harness.Equal(t, "the media that Ironic has left", mediaOf(p), 0)
}
