package provider

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// engine speaks Terraform's protocol to a provider whose libvirt cannot be reached.
type engine struct {
	tfprotov6.ProviderServer
	t       *testing.T
	schemas *tfprotov6.GetProviderSchemaResponse
}

func newEngine(t *testing.T) engine {
	e := engine{ProviderServer: providerserver.NewProtocol6(new(virtspace))(), t: t}
	e.schemas, _ = e.GetProviderSchema(t.Context(), new(tfprotov6.GetProviderSchemaRequest))
	configured, err := e.ConfigureProvider(t.Context(), &tfprotov6.ConfigureProviderRequest{Config: value(`{"uri": "qemu+unix:///system?socket=no-such-socket"}`)})
	e.want(append(e.schemas.Diagnostics, configured.Diagnostics...), err, "")
	return e
}

func value(text string) *tfprotov6.DynamicValue { return &tfprotov6.DynamicValue{JSON: []byte(text)} }

// want expects a diagnostic with that text, or none if it is empty.
func (e engine) want(diagnostics []*tfprotov6.Diagnostic, err error, text string) {
	e.t.Helper()
	var got string
	for _, diagnostic := range diagnostics {
		got += diagnostic.Summary + ": " + diagnostic.Detail + "\n"
	}
	if err != nil || !strings.Contains(got, text) || text == "" && got != "" {
		e.t.Fatalf("got %q and %v, want %q", got, err, text)
	}
}

// texts returns the attributes that are known strings.
func (e engine) texts(state *tfprotov6.DynamicValue, schema *tfprotov6.Schema) map[string]string {
	var attributes map[string]tftypes.Value
	object, err := state.Unmarshal(schema.ValueType())
	if err != nil || object.As(&attributes) != nil {
		e.t.Fatalf("the state is no object: %v", err)
	}
	texts := map[string]string{}
	for name, attribute := range attributes {
		var text string
		if attribute.IsKnown() && attribute.As(&text) == nil {
			texts[name] = text
		}
	}
	return texts
}

// apply plans and applies a configuration. proposed is that, with what the prior state has computed.
func (e engine) apply(resource string, prior *tfprotov6.DynamicValue, config, proposed string) (*tfprotov6.ApplyResourceChangeResponse, error) {
	planned, err := e.PlanResourceChange(e.t.Context(), &tfprotov6.PlanResourceChangeRequest{TypeName: resource, PriorState: prior, Config: value(config), ProposedNewState: value(proposed)})
	e.want(planned.Diagnostics, err, "")
	return e.ApplyResourceChange(e.t.Context(), &tfprotov6.ApplyResourceChangeRequest{TypeName: resource, PriorState: prior, Config: value(config), PlannedState: planned.PlannedState})
}

func (e engine) newAgent(config string) (*tfprotov6.DynamicValue, map[string]string) {
	applied, err := e.apply("virtspace_agent", value("null"), config, config)
	e.want(applied.Diagnostics, err, "")
	return applied.NewState, e.texts(applied.NewState, e.schemas.ResourceSchemas["virtspace_agent"])
}

func TestSecretsAreSensitive(t *testing.T) {
	schemas, seen := newEngine(t).schemas, 0
	for _, all := range []map[string]*tfprotov6.Schema{schemas.ResourceSchemas, schemas.DataSourceSchemas} {
		for name, schema := range all {
			for _, attribute := range schema.Block.Attributes {
				secret := slices.Contains([]string{"token", "settings", "env", "script"}, attribute.Name)
				if attribute.Sensitive != secret {
					t.Errorf("%s.%s: whether it is sensitive: %t", name, attribute.Name, attribute.Sensitive)
				}
				if secret {
					seen++
				}
			}
		}
	}
	if seen != 8 {
		t.Errorf("found %d secrets", seen)
	}
}

func TestMistakesShowBeforeAnyApply(t *testing.T) {
	for _, test := range []struct{ resource, config, want string }{
		{"virtspace_agent", `{"startup_script": "date", "env": {"A": "b"}, "ready": [{"tcp": "80"}]}`, ""},
		{"virtspace_agent", `{"env": {"no name": "b"}}`, "no name"},
		{"virtspace_agent", `{"ready": [{"tcp": "80", "command": "true"}]}`, "Invalid agent"},
		{"virtspace_agent", `{"user": "dev", "ssh_authorized_keys": ["not a key"]}`, "Invalid agent"},
		{"virtspace_agent", `{"ssh_authorized_keys": []}`, `"user" must be specified`},
		{"virtspace_ready", `{"domain": "vm", "timeout": "90s", "stage": "installed"}`, ""},
		{"virtspace_ready", `{"domain": "vm", "timeout": "90"}`, "write one such as 90s"},
		{"virtspace_ready", `{"domain": "vm", "timeout": "-1m"}`, "not a time to wait"},
		{"virtspace_ready", `{"domain": "vm", "stage": "booting"}`, "must be one of"},
		{"virtspace_ready", `{"domain": "vm", "token": "t"}`, `"settings" must be specified`},
	} {
		t.Run(test.config, func(t *testing.T) {
			e := newEngine(t)
			response, err := e.ValidateResourceConfig(t.Context(), &tfprotov6.ValidateResourceConfigRequest{TypeName: test.resource, Config: value(test.config)})
			e.want(response.Diagnostics, err, test.want)
		})
	}
}

func TestAnAgentKeepsItsTokenThroughAChange(t *testing.T) {
	e := newEngine(t)
	state, first := e.newAgent(`{"startup_script": "date"}`)
	if _, other := e.newAgent(`{"startup_script": "date"}`); other["token"] == first["token"] || other["id"] == first["id"] || strings.Contains(first["token"], first["id"]) {
		t.Errorf("two agents: %v and %v", first, other)
	}
	proposed := fmt.Sprintf(`{"startup_script": "uptime", "id": %q, "token": %q, "settings": %q}`, first["id"], first["token"], first["settings"])
	applied, err := e.apply("virtspace_agent", state, `{"startup_script": "uptime"}`, proposed)
	e.want(applied.Diagnostics, err, "")
	if changed := e.texts(applied.NewState, e.schemas.ResourceSchemas["virtspace_agent"]); changed["token"] != first["token"] || changed["id"] != first["id"] || changed["settings"] == first["settings"] {
		t.Errorf("before: %v, after: %v", first, changed)
	}
}

func TestTheScriptNeedsNoHostAndARealToken(t *testing.T) {
	e := newEngine(t)
	_, agent := e.newAgent(`{}`)
	read := func(token string) (*tfprotov6.ReadDataSourceResponse, error) {
		config, _ := json.Marshal(map[string]string{"os": "linux", "arch": "amd64", "token": token, "settings": agent["settings"]})
		return e.ReadDataSource(t.Context(), &tfprotov6.ReadDataSourceRequest{TypeName: "virtspace_agent_script", Config: value(string(config))})
	}
	response, err := read(agent["token"])
	e.want(response.Diagnostics, err, "")
	if script := e.texts(response.State, e.schemas.DataSourceSchemas["virtspace_agent_script"])["script"]; !strings.Contains(script, "virtspace-agent") {
		t.Errorf("got the script %q", script)
	}
	response, err = read("'; reboot; '")
	e.want(response.Diagnostics, err, "Cannot make the agent script")
}

// A resource that was forgotten would be made again.
func TestAHostThatCannotBeReachedIsNoReasonToForget(t *testing.T) {
	e := newEngine(t)
	for resource, state := range map[string]string{
		"virtspace_ready": `{"domain": "vm", "id": "known"}`,
		"virtspace_tools": `{"pool": "default", "path": "known"}`,
	} {
		response, err := e.ReadResource(t.Context(), &tfprotov6.ReadResourceRequest{TypeName: resource, CurrentState: value(state)})
		e.want(response.Diagnostics, err, "Cannot read from libvirt")
		if texts := e.texts(response.NewState, e.schemas.ResourceSchemas[resource]); texts["id"]+texts["path"] != "known" {
			t.Errorf("%s: the state is now %v", resource, texts)
		}
	}
	applied, err := e.apply("virtspace_ready", value("null"), `{"domain": "vm"}`, `{"domain": "vm"}`)
	e.want(applied.Diagnostics, err, "Domain vm is not ready")
}

func TestADiskShrinksOnlyByBeingMadeAnew(t *testing.T) {
	disk := func(name string, bytes int) *tfprotov6.DynamicValue {
		return value(fmt.Sprintf(`{"pool": "p", "name": %q, "bytes": %d}`, name, bytes))
	}
	for _, resource := range []string{"virtspace_disk", "virtspace_disk_size"} {
		for planned, want := range map[*tfprotov6.DynamicValue]string{disk("a", 4096): "", disk("b", 1024): "", disk("a", 1024): "cannot shrink"} {
			e := newEngine(t)
			response, err := e.PlanResourceChange(t.Context(), &tfprotov6.PlanResourceChangeRequest{TypeName: resource, PriorState: disk("a", 2048), Config: planned, ProposedNewState: planned})
			e.want(response.Diagnostics, err, want)
		}
	}
}

func TestOnlyAVolumeBecomesADisk(t *testing.T) {
	e := newEngine(t)
	move := func(from string) *tfprotov6.MoveResourceStateResponse {
		response, _ := e.MoveResourceState(t.Context(), &tfprotov6.MoveResourceStateRequest{
			SourceTypeName: from, TargetTypeName: "virtspace_disk", SourceState: &tfprotov6.RawState{JSON: []byte(`{"pool": "p", "name": "a", "path": "/p/a", "capacity": 1024}`)},
		})
		return response
	}
	e.want(move("libvirt_pool").Diagnostics, nil, "Unable to Move")
	if got := e.texts(move("libvirt_volume").TargetState, e.schemas.ResourceSchemas["virtspace_disk"]); got["pool"] != "p" || got["name"] != "a" || got["path"] != "/p/a" {
		t.Errorf("got %v", got)
	}
}
