package loader

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gorilla/websocket"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const shopPrefix = "X-Forwarded-Prefix: /team/shop"

// serveFramework serves the app that an expression in testdata/frameworks.py makes.
func serveFramework(t *testing.T, app string) *process {
	t.Helper()
	p := pythonWithPackages(t)
	must(t, p.load(t, Order{Dir: absolute(t, "testdata"), Entry: claim.Entry{Handler: "frameworks.py"}, Env: map[string]string{"APP": app}}))
	return p
}

// link returns the path to which a reply redirects, or else its body.
func (p *process) link(t *testing.T, path string, headers ...string) string {
	t.Helper()
	res := p.dial(t).exchange(t, head("GET "+path, headers...))
	if location := res.Header.Get("Location"); location != "" {
		return strings.TrimPrefix(location, "http://test")
	}
	return read(t, res).Body
}

func TestLinksHaveThePrefix(t *testing.T) {
	for _, app := range []string{"flask()", "django()", "django(asgi=True)", "fastapi()"} {
		t.Run(app, func(t *testing.T) {
			p := serveFramework(t, app)
			for prefix, want := range map[string]string{
				"/team/shop": "/team/shop/items/", "/items": "/items/items/",
				"": "/items/", "/": "/items/", "shop": "/items/", "/shop/": "/items/", "//other.test": "/items/", "/%2Fother.test": "/items/",
				"/%5Cother.test": "/items/", "/a/..": "/items/", "/a?b": "/items/", "/a, /b": "/items/", "/%zz": "/items/", "/%ff": "/items/", "/a%0Ab": "/items/",
			} {
				header := "X-Forwarded-Prefix: " + prefix
				if diff := cmp.Diff([]string{want, want}, []string{p.link(t, "/items/", header), p.link(t, "/items", header)}); diff != "" {
					t.Errorf("The link and the redirect behind %q (-want +got):\n%s", prefix, diff)
				}
			}
			const escaped = "/caf%C3%A9%20bar"
			if got := p.link(t, "/items", "X-Forwarded-Prefix: "+escaped); got != escaped+"/items/" {
				t.Errorf("The redirect behind %s goes to %s", escaped, got)
			}
		})
	}
}

func TestAppsThatSetTheirOwnPrefix(t *testing.T) {
	for app, want := range map[string]string{
		`flask(proxy_fix=True)`:                       "/team/shop/items/",
		`django(script_name="/own")`:                  "/own/items/",
		`django(asgi=True, script_name="/own")`:       "/own/items/",
		`django(asgi=True, script_name="/team/shop")`: "/team/shop/items/",
		`fastapi(root_path="/team")`:                  "/team/items/",
		`fastapi(root_path="/team/shop")`:             "/team/shop/items/",
		`behind("/team/shop", fastapi())`:             "/team/shop/items/",
		`behind("/own/team/shop", fastapi())`:         "/own/team/shop/items/",
	} {
		t.Run(app, func(t *testing.T) {
			if got := serveFramework(t, app).link(t, "/items/", shopPrefix); got != want {
				t.Errorf("got %q, want %s", got, want)
			}
		})
	}
}

func TestFastAPIBehindAPrefix(t *testing.T) {
	p := serveFramework(t, "fastapi()")
	for path, want := range map[string]string{
		"/inner/items/": "/team/shop/inner/items/",
		"/docs":         "'/team/shop/openapi.json'",
		"/openapi.json": `"servers":[{"url":"/team/shop"}]`,
	} {
		if got := p.link(t, path, shopPrefix); !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %s in it", path, got, want)
		}
	}

	socket, _, err := websocket.DefaultDialer.Dial("ws://"+p.address+"/socket", http.Header{"X-Forwarded-Prefix": {"/a%20b"}})
	must(t, err)
	defer socket.Close()
	var got []string
	must(t, socket.ReadJSON(&got))
	if diff := cmp.Diff([]string{"/a b", "/a b/socket", "/a%20b/socket"}, got); diff != "" {
		t.Errorf("The WebSocket's root_path, path and raw_path (-want +got):\n%s", diff)
	}
}
