package page

import (
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const (
	cookieName = "virtspace"
	policy     = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// gate lets in only a browser that has opened the link.
type gate struct {
	address netip.AddrPort
	// certificate is nil without TLS.
	certificate   *tls.Certificate
	metrics       http.Handler
	token, cookie string
	// root is the random folder that all pages are in. A browser sends a cookie to every port of a host,
	// and so to the guests' web servers, but only for paths below the cookie's.
	root string
}

func newGate(address netip.AddrPort, certificate *tls.Certificate, metrics http.Handler) *gate {
	address = netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
	return &gate{address, certificate, metrics, rand.Text(), rand.Text(), "/" + strings.ToLower(rand.Text())}
}

func (g *gate) link() string {
	link := url.URL{Scheme: "http", Host: g.address.String(), Path: "/", RawQuery: "token=" + g.token}
	if g.certificate != nil {
		link.Scheme = "https"
		if leaf := g.certificate.Leaf; leaf.VerifyHostname(g.address.Addr().String()) != nil {
			names := leaf.DNSNames
			for _, address := range leaf.IPAddresses {
				names = append(names, address.String())
			}
			if len(names) > 0 {
				link.Host = net.JoinHostPort(strings.Replace(names[0], "*", "virtspace", 1), strconv.Itoa(int(g.address.Port())))
			}
		}
	}
	return link.String()
}

// knows refuses the name of another site, whose owner may have pointed it here. The port may be that of a tunnel.
func (g *gate) knows(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(name)
	return name == "localhost" || address.IsLoopback() || address == g.address.Addr() || g.certificate != nil && g.certificate.Leaf.VerifyHostname(name) == nil
}

func same(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

func (g *gate) admits(r *http.Request) bool {
	path := r.URL.Path
	for _, cookie := range r.CookiesNamed(cookieName) { // a guest's page can add others of that name
		if same(cookie.Value, g.cookie) {
			return same(path[:min(len(path), len(g.root)+1)], g.root+"/")
		}
	}
	return false
}

func (g *gate) guard(pages http.Handler) http.Handler {
	pages = http.NewCrossOriginProtection().Handler(http.StripPrefix(g.root, pages))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Cache-Control": "no-store",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		switch {
		case !g.knows(r.Host):
			http.Error(w, "This page is not served under that host name. Use the link that virtspace has printed.", http.StatusMisdirectedRequest)
		case r.URL.Path == "/metrics" && peer.Addr().IsLoopback():
			g.metrics.ServeHTTP(w, r)
		case r.URL.Path == "/" && same(r.URL.Query().Get("token"), g.token):
			http.SetCookie(w, &http.Cookie{Name: cookieName, Value: g.cookie, Path: g.root + "/", HttpOnly: true, Secure: g.certificate != nil, SameSite: http.SameSiteStrictMode})
			http.Redirect(w, r, g.root+"/", http.StatusSeeOther)
		case g.admits(r):
			pages.ServeHTTP(w, r)
		case r.URL.Path == "/assets/page.css" || r.URL.Path == "/assets/icon.svg": // for the refusal below
			http.ServeFileFS(w, r, files, r.URL.Path)
		default:
			render(w, http.StatusUnauthorized, "notice", notice{
				frame{Title: "Locked"}, "Open the link that virtspace has printed",
				"There is a new one each time that it starts. The service keeps its link in /run/virtspace/link.",
			})
		}
	})
}
