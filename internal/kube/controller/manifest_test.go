package controller

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/spec"
)

func TestClaimsStayWithinTheirTemplate(t *testing.T) {
	const usual = `{workspace: {image: debian-13, ttl: 8h, agent: {env: {A: a}}}, limits: {memory: 4Gi}, allowedEnv: [B]}`
	for _, c := range []struct{ template, claim, want string }{
		{usual, `{}`, "2 CPUs, 2GiB, A=a B=."},
		{usual, `{overrides: {cpus: 1, memory: 4Gi, env: {B: "${x}\n'"}}, ttl: 8h}`, "1 CPUs, 4GiB, A=a B=${x}\n'."},
		{usual, `{overrides: {memory: 1G}}`, "954MiB"},
		{usual, `{overrides: {cpus: 3}}`, "spec.overrides.cpus: the template allows at most 2"},
		{usual, `{overrides: {memory: 5Gi}}`, "spec.overrides.memory: the template allows at most 4GiB"},
		{usual, `{overrides: {memory: 0Mi}}`, "out of range"},
		{usual, `{overrides: {disk: 21Gi}}`, "spec.overrides.disk: the template allows at most 20GiB"},
		{usual, `{overrides: {env: {A: b}}}`, `"A" is not in the template's allowedEnv`},
		{usual, `{ttl: 9h}`, "spec.ttl: the template allows at most 8h"},
		{usual, `{sshAuthorizedKeys: [/etc/ssh/ssh_host_ed25519_key.pub]}`, "ssh_authorized_keys[0]"},
		{`{workspace: {image: debian-13, count: 2}}`, `{}`, "spec.workspace.count"},
		{`{workspace: {image: debian-13, agent: {enabled: false}}}`, `{}`, "only the agent"},
		{`{workspace: {image: debian-13, nics: [{bridge: br0, mac: "52:54:00:00:00:01"}]}}`, `{}`, "the same ip or mac"},
		{`{workspace: {imgae: debian-13}}`, `{}`, `spec.workspace.imgae: unknown key`},
		{`{}`, `{}`, "spec.workspace: write the keys"},
	} {
		template, claim := new(api.WorkspaceTemplate), new(api.Workspace)
		if yaml.UnmarshalStrict([]byte(c.template), &template.Spec) != nil || yaml.UnmarshalStrict([]byte(c.claim), &claim.Spec) != nil {
			t.Fatalf("cannot read %v", c)
		}
		manifest, err := parseTemplate(template, api.HostNetwork{})
		if err == nil {
			err = applyClaim(&manifest.Workspaces[0], template, claim)
		}
		got := fmt.Sprint(err)
		if err == nil {
			m := manifest.Workspaces[0]
			got = fmt.Sprintf("%d CPUs, %s, A=%s B=%s.", m.CPUs, m.Memory, m.Agent.Env["A"].Text, m.Agent.Env["B"].Text)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s:\n got %s\nwant %s", c.template, c.claim, got, c.want)
		}
	}
}

func TestEachNamespaceHasItsOwnValidProject(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		namespace := rapid.StringMatching(`[a-z][a-z-]{28,60}[a-z]`).Draw(t, "namespace")
		project := projectName("k8s", namespace)
		if err := spec.CheckProjectName(project); err != nil {
			t.Fatal(err)
		}
		// One namespace tries to be named as the other's project is.
		for _, other := range []string{strings.TrimPrefix(project, "k8s-"), namespace + "x"} {
			if other != namespace && projectName("k8s", other) == project {
				t.Fatalf("%s and %s share %s", namespace, other, project)
			}
		}
	})
}
