package page

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

func TestTheGate(t *testing.T) {
	says := func(text string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, text+r.URL.Path) })
	}
	g := newGate(netip.MustParseAddrPort("127.0.0.1:7717"), nil, says("metrics"))
	ask := func(method, target string, headers ...string) *httptest.ResponseRecorder {
		request, answer := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		request.RemoteAddr = "127.0.0.1:5000"
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		if peer := request.Header.Get("Peer"); peer != "" {
			request.RemoteAddr = peer
		}
		g.guard(says("inside")).ServeHTTP(answer, request)
		return answer
	}
	entered := ask("GET", g.link())
	cookie, attributes, _ := strings.Cut(entered.Header().Get("Set-Cookie"), "; ")
	if want := "Path=" + g.root + "/; HttpOnly; SameSite=Strict"; attributes != want || strings.Contains(cookie, g.token) || entered.Header().Get("Location") != g.root+"/" {
		t.Fatalf("the link gives %v", entered.Header())
	}
	const site = "http://127.0.0.1:7717"
	inside := site + g.root + "/w"
	for what, c := range map[string]struct {
		answer *httptest.ResponseRecorder
		status int
	}{
		"the cookie":                  {ask("GET", inside, "Cookie", cookie), 200},
		"a tunnel's port":             {ask("GET", "http://localhost:9"+g.root+"/w", "Cookie", cookie), 200},
		"a guest's cookie beside it":  {ask("GET", inside, "Cookie", "virtspace=x; "+cookie), 200},
		"its own form":                {ask("POST", inside, "Cookie", cookie, "Origin", site), 200},
		"metrics from this computer":  {ask("GET", site+"/metrics"), 200},
		"metrics from another":        {ask("GET", site+"/metrics", "Peer", "10.0.0.5:1"), 401},
		"no token":                    {ask("GET", site+"/"), 401},
		"a wrong token":               {ask("GET", site+"/?token=x"), 401},
		"no cookie":                   {ask("GET", inside), 401},
		"the token as a cookie":       {ask("GET", inside, "Cookie", "virtspace="+g.token), 401},
		"the cookie in another place": {ask("GET", site+"/w", "Cookie", cookie), 401},
		"another site's name":         {ask("GET", "http://evil.test:7717/?token="+g.token), 421},
		"a form of another site":      {ask("POST", inside, "Cookie", cookie, "Origin", "http://evil.test"), 403},
		"a form of a guest's port":    {ask("POST", inside, "Cookie", cookie, "Origin", "http://127.0.0.1:8080"), 403},
		"the same, by a new browser":  {ask("POST", inside, "Cookie", cookie, "Sec-Fetch-Site", "same-site"), 403},
	} {
		body := c.answer.Body.String()
		if c.answer.Code != c.status || c.answer.Header().Get("Content-Security-Policy") != policy || c.status != 200 && (strings.Contains(body, "inside") || strings.Contains(body, g.root)) {
			t.Errorf("%s: got %d, want %d\n%s", what, c.answer.Code, c.status, body)
		}
	}
}

func TestOnlyLoopbackDoesWithoutTLS(t *testing.T) {
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{Listen: ":7717"}, "takes TLS"},
		{Options{Listen: "0.0.0.0:7717"}, "takes TLS"},
		{Options{Listen: "[::]:7717"}, "takes TLS"},
		{Options{Listen: "7717"}, "HOST:PORT"},
		{Options{Listen: ":7717", Key: "key.pem"}, "go together"},
		{Options{Listen: ":7717", Key: "key.pem", Certificate: "absent.pem"}, "absent.pem"},
	} {
		if _, _, err := listen(c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.options.Listen, err, c.want)
		}
	}
}
