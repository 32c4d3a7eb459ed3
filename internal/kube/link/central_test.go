package link

import (
	"testing"

	"k8s.io/client-go/rest"
)

func TestOnlyAnIdentityIsTakenFromATenantsKubeconfig(t *testing.T) {
	base := &rest.Config{Host: "https://central.example", BearerToken: "default", BearerTokenFile: "/token"}
	for user, want := range map[string]string{
		`{token: own, tokenFile: /file, as: admin, exec: {command: sh}}`: "own",
		`{tokenFile: /file}`:          "",
		`{client-certificate: /file}`: "",
		`{exec: {command: sh}}`:       "",
		`{`:                           "",
	} {
		text := "current-context: c\ncontexts: [{name: c, context: {user: u, cluster: k}}]\nclusters: [{name: k, cluster: {server: 'https://other.example'}}]\nusers: [{name: u, user: " + user + "}]"
		config, err := withIdentity(base, []byte(text))
		if (err != nil) != (want == "") {
			t.Errorf("%s: %v", user, err)
		}
		if err == nil && (config.BearerToken != want || config.Host != base.Host || config.BearerTokenFile != "" || config.ExecProvider != nil || config.Impersonate.UserName != "") {
			t.Errorf("%s: got %v", user, config)
		}
	}
}
