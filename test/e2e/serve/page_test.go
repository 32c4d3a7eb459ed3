//go:build e2e

package serve

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

const secret = "s3cr3t-token"

func TestThePageInABrowser(t *testing.T) {
	harness.Long(t, "Chromium runs beside the guests")
	t.Parallel()
	if requireBrowser(t); !harness.OwnLab(t) {
		return
	}
	shop := harness.NewProject(t, "shop", `
workspaces:
  db: {@small@, running: false, disks: [{name: pg, size: 1GiB, keep: true}]}
  web: {@small@, count: 2, ports: ["8080:8000"], `+webServer+`}`)
	serve := start(t, shop, "serve")
	b := openBrowser(t)
	b.open("http://127.0.0.1:7717/")
	b.await("h1", "Open the link")
	b.open(serve.link)
	b.await("main", "no workspaces yet")
	harness.Equal(t, "the token stays in the address", strings.Contains(b.value("location.href"), "token"), false)

	b.value("window.first = true")
	shop.OK("up")
	b.await("#project-shop summary", "2 ready")
	b.await("#host", "Pool virtspace")
	b.await("#project-shop .graph", "MiB")
	b.await("a.port", "8080 → 8000")
	curl(t, b.value("document.querySelector('a.port').href")).OK(t, "web-")
	harness.Equal(t, "it has not been reloaded", b.value("window.first"), "true")
	requireCookieStaysHome(b)

	followAFailingScript(t, b)
	b.choose(".brand")
	b.await("#project-review", "failed")
	b.checkLooks("overview")
	b.press("/web-1")
	harness.Eventually(t, "the filter has left one", func() bool { return b.text("tbody th") == "web-1" })
	b.press(backspace + "0")
	harness.Eventually(t, "the filter has left another", func() bool { return b.text("tbody th") == "web-0" })
	b.choose("tbody a")
	snapshotAndRestore(t, b, shop)

	b.choose("[value=stop]")
	b.await("#state", "stopped")
	b.choose("[value=start]")
	b.await("#state", "ready")
	boot := shop.Shell("web-0", "cat /proc/sys/kernel/random/boot_id")
	b.choose("[value=restart]")
	b.await("#task.good", "restart: ready")
	harness.Equal(t, "it is in the same boot", shop.Shell("web-0", "cat /proc/sys/kernel/random/boot_id") == boot, false)
	b.requireNoErrors()

	harness.Daemon(t, "stop")
	b.await("#problem", "libvirt does not answer")
	harness.Daemon(t, "start")
	harness.Eventually(t, "the warning has gone", func() bool { return b.text("#problem") == "" })
	serve.stop(t)
	harness.Eventually(t, "the page says that it is stale", func() bool { return b.value("document.getElementById('offline').hidden") == "false" })
}

// requireCookieStaysHome visits another port of the same host, as a guest's web server is.
func requireCookieStaysHome(b browser) {
	home := b.value("location.href")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "it got [%s%s]", r.Header.Get("Cookie"), r.Referer())
	}))
	defer other.Close()
	b.value(fmt.Sprintf("location.href = %q", other.URL))
	b.await("body", "it got []")
	b.open(home)
}

func followAFailingScript(t *testing.T, b browser) {
	p := harness.NewProject(t, "review", `
workspaces:
  preview:
    {@small@, ttl: 8h, agent: {env: {TOKEN: `+secret+`}, startup_script: "echo migrating; until [ -e /tmp/go ]; do sleep 1; done;
      echo \"<img src=x onerror=alert(1)> $TOKEN\"; echo cannot reach the database; exit 3"}}`)
	p.OK("up", "--no-wait")
	b.await("#project-review", "7 h 59 min")
	b.choose("#project-review tbody a")
	b.value("window.first = true")
	b.await("#trouble", "Not ready: startup-script")
	b.await("#log", "migrating")
	p.Shell("preview", "touch /tmp/go")
	for _, place := range []string{"#trouble pre", "#log"} {
		b.await(place, "<img src=x onerror=alert(1)> •••")
		b.await(place, "cannot reach the database")
	}
	harness.Equal(t, "it has not been reloaded", b.value("window.first"), "true")
	harness.Equal(t, "the page holds the secret", strings.Contains(b.value("document.documentElement.outerHTML"), secret), false)
	harness.Eventually(t, "the screen shows", func() bool { return b.value("document.getElementById('screen').naturalWidth > 100") == "true" })
	b.await("#disks", "MiB of 256MiB")
	b.checkLooks("workspace")
}

func snapshotAndRestore(t *testing.T, b browser, p *harness.Project) {
	p.Shell("web-0", "echo before >note")
	b.tabTo("#snapshot")
	b.press("first")
	b.choose("[value=snapshot]")
	b.await("#task.good", "saved as first")
	p.Shell("web-0", "echo after >note")
	for _, c := range []struct{ answer, outcome, note string }{{"no", "nothing was changed", "after"}, {"yes", "restore: ready", "before"}} {
		b.choose("[aria-label='Restore first']")
		b.await("#plan", "< restore snapshot web-0@first\n    every disk of web-0 goes back")
		if c.answer == "no" {
			b.checkLooks("question")
		}
		b.choose("[value=" + c.answer + "]")
		b.await("#task.good", c.outcome)
		harness.Equal(t, "the note after "+c.answer, p.Shell("web-0", "cat note"), c.note)
	}
}

func TestThePageOfARemoteHostOverTLS(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "far", "workspaces: {vm: {@small@, ports: ['8080:80']}}")
	p.OK("up", "--no-start")
	harness.Sh(t, "ip address add 192.0.2.1/32 dev lo")
	harness.IssueCertificates(t, p.Dir, "192.0.2.1")
	p.Run("ui", "--listen", "0.0.0.0:7717").Fails(t, "takes TLS")
	ui := start(t, p, "ui", "-c", harness.RemoteURI(t), "--listen", "0.0.0.0:7717", "--tls-cert", "servercert.pem", "--tls-key", "serverkey.pem")
	browse := func(args ...string) harness.Result {
		return curl(t, append([]string{"--cacert", filepath.Join(p.Dir, "cacert.pem"), "--location", "--include", "--cookie", ""}, args...)...)
	}
	harness.Eventually(t, "the page lists the workspace", func() bool { return strings.Contains(browse(ui.link).OK(t, "; Secure").Stdout, "8080 → 80 closed") })
	browse("--header", "Host: other.test", ui.link).Fails(t, "421")
	browse("https://192.0.2.1:7717/metrics").Fails(t, "401")
	curl(t, "http://127.0.0.1:8080").Exits(t, 7)
	ui.stop(t)
}
