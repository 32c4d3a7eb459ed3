//go:build e2e

package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// WebDriver's codes for keys.
const tab, enter, backspace = "\ue004", "\ue007", "\ue003"

// browser is a session of Chromium, driven through WebDriver.
type browser struct {
	t       *testing.T
	session string
}

func requireBrowser(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("chromedriver"); err != nil {
		t.Skip("the page is tested in Chromium, and there is no chromedriver on PATH")
	}
}

func openBrowser(t *testing.T) browser {
	t.Helper()
	harness.Background(t, exec.Command("chromedriver", "--port=9515"))
	b := browser{t, "http://127.0.0.1:9515/session"}
	harness.Eventually(t, "chromedriver listens", func() bool { return curl(t, "http://127.0.0.1:9515/status").Status == 0 })
	var opened struct{ SessionID string }
	// The lab runs as root, as which Chromium starts only without its sandbox.
	harness.Must(t, json.Unmarshal(b.call(http.MethodPost, "", `{"capabilities": {"alwaysMatch": {"goog:loggingPrefs": {"browser": "SEVERE"},
		"goog:chromeOptions": {"args": ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--disable-component-update"]}}}}`), &opened))
	b.session += "/" + opened.SessionID
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the page shows:\n%s", b.text("body"))
		}
		b.call(http.MethodDelete, "", "")
	})
	b.emulate(1280, 800, "light")
	return b
}

func (b browser) call(method, path, body string) json.RawMessage {
	b.t.Helper()
	request, err := http.NewRequest(method, b.session+path, strings.NewReader(body))
	harness.Must(b.t, err)
	response, err := http.DefaultClient.Do(request)
	harness.Must(b.t, err)
	defer response.Body.Close()
	var answer struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s %s: %.500s (%v)", path, body, answer.Value, err)
	}
	return answer.Value
}

func (b browser) open(url string) {
	b.t.Helper()
	b.call(http.MethodPost, "/url", `{"url": `+strconv.Quote(url)+`}`)
}

// value returns a JavaScript expression's value, as text.
func (b browser) value(expression string) (text string) {
	b.t.Helper()
	harness.Must(b.t, json.Unmarshal(b.call(http.MethodPost, "/execute/sync", `{"args": [], "script": `+strconv.Quote("return String("+expression+")")+`}`), &text))
	return text
}

func (b browser) text(selector string) string {
	b.t.Helper()
	return b.value(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.innerText).join('|')", selector))
}

func (b browser) await(selector, text string) {
	b.t.Helper()
	harness.Eventually(b.t, selector+" shows "+text, func() bool { return strings.Contains(b.text(selector), text) })
}

// press types on the keyboard, wherever the focus is.
func (b browser) press(keys string) {
	b.t.Helper()
	var actions []string
	for _, key := range keys {
		actions = append(actions, fmt.Sprintf(`{"type": "keyDown", "value": "\u%04x"}, {"type": "keyUp", "value": "\u%04[1]x"}`, key))
	}
	b.call(http.MethodPost, "/actions", `{"actions": [{"type": "key", "id": "keyboard", "actions": [`+strings.Join(actions, ",")+`]}]}`)
}

// tabTo stops the test unless the keyboard alone reaches such an element.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	harness.Eventually(b.t, "Tab reaches "+selector, func() bool {
		for range 30 {
			if b.value(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
				return true
			}
			b.press(tab)
		}
		return false
	})
}

// choose follows a link or presses a button, and waits for the next page.
func (b browser) choose(selector string) {
	b.t.Helper()
	b.tabTo(selector)
	b.value("window.left = true")
	b.press(enter)
	harness.Eventually(b.t, "the next page has come", func() bool { return b.value("!window.left && document.readyState != 'loading'") == "true" })
}

func (b browser) emulate(width, height int, scheme string) {
	b.t.Helper()
	b.call(http.MethodPost, "/goog/cdp/execute", fmt.Sprintf(`{"cmd": "Emulation.setDeviceMetricsOverride", "params": {"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}}`, width, height))
	b.call(http.MethodPost, "/goog/cdp/execute", fmt.Sprintf(`{"cmd": "Emulation.setEmulatedMedia", "params": {"features": [{"name": "prefers-color-scheme", "value": %q}]}}`, scheme))
}

// checkLooks shows the page on a desk in the light, and on a phone in the dark. VIRTSPACE_TEST_PICTURES names a folder for both.
func (b browser) checkLooks(name string) {
	b.t.Helper()
	backgrounds := map[string]bool{}
	for _, look := range []struct {
		width, height int
		scheme        string
	}{{360, 1300, "dark"}, {1280, 800, "light"}} {
		b.emulate(look.width, look.height, look.scheme)
		harness.Equal(b.t, name+" scrolls sideways", b.value("document.documentElement.scrollWidth > innerWidth"), "false")
		backgrounds[b.value("getComputedStyle(document.body).backgroundColor")] = true
		if folder := os.Getenv("VIRTSPACE_TEST_PICTURES"); folder != "" {
			var picture []byte
			harness.Must(b.t, json.Unmarshal(b.call(http.MethodGet, "/screenshot", ""), &picture))
			harness.Write(b.t, filepath.Join(folder, name+"-"+look.scheme+".png"), string(picture))
		}
	}
	harness.Equal(b.t, "the number of backgrounds", len(backgrounds), 2)
}

// requireNoErrors fails for a script's error, or anything that the content security policy has blocked.
func (b browser) requireNoErrors() {
	b.t.Helper()
	log := b.call(http.MethodPost, "/se/log", `{"type": "browser"}`)
	if bytes.Contains(log, []byte(`"javascript"`)) || bytes.Contains(log, []byte(`"security"`)) {
		b.t.Errorf("the browser has logged %s", log)
	}
}
