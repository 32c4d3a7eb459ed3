//go:build e2e

package metal

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestMediaComeOverHTTPS(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "secure", "workspaces: {node: {count: 2, blank: true, bmc: true, running: false, memory: 256MiB, disk: 1GiB}}")
	markerISO(t, p, "waits.iso", false)
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(p.Dir)))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	serve := startServe(t, p, "--local-media")
	p.OK("up")
	lax, strict := bmcOf(t, p, "node-0"), bmcOf(t, p, "node-1")
	insert := func(b bmc) harness.Result {
		return b.curl("/VirtualMedia/Cd/Actions/VirtualMedia.InsertMedia", "--json", `{"Image": "`+server.URL+`/waits.iso"}`)
	}

	insert(lax).OK(t, "unknown authority", "status 400")
	harness.Equal(t, "the media from a server that nobody trusts", mediaOf(p), 0)
	lax.curl("/VirtualMedia/Cd", "--request", "PATCH", "--json", `{"VerifyCertificate": false}`).OK(t, "status 20")
	insert(lax).OK(t, "status 204")
	insert(strict).OK(t, "unknown authority", "status 400")

	harness.Must(t, serve.Process.Kill())
	_ = serve.Wait()
	trusting := p.Command("serve", "--local-media")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	trusting.Env = append(trusting.Environ(), "SSL_CERT_FILE="+p.WriteFile("server.pem", string(authority)))
	_, err := harness.Background(t, trusting).ReadString('\n')
	harness.Must(t, err)
	p.OK("up")
	strict.sushy("insert="+server.URL+"/waits.iso", "Once=Cd", "power=On")
	awaitConsole(t, p, "node-1", "BOOTED-MEDIA", 1)
}
