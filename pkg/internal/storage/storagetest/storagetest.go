// Package storagetest runs real NATS servers inside a test, on loopback.
package storagetest

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/trust/identity"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

const patience = 30 * time.Second

// NATS is one server or a cluster, and the settings with which its Stores reach it.
type NATS struct {
	Servers []*server.Server
	Kube    *kubefake.Clientset

	t        *testing.T
	options  []*server.Options
	mu       sync.Mutex
	settings config.StoreSettings
}

// Start runs count servers. If edit is not nil, it may change each server's options.
func Start(t *testing.T, count int, edit func(*server.Options)) *NATS {
	t.Helper()
	n := &NATS{t: t, Kube: kubefake.NewSimpleClientset(), settings: config.Default().Store}
	var routes []*url.URL
	for range count {
		routes = append(routes, &url.URL{Scheme: "nats", Host: freeAddress(t)})
	}
	var urls []string
	for i, route := range routes {
		options := &server.Options{ServerName: fmt.Sprint("nats-", i), Host: "127.0.0.1", Port: -1, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}
		if count > 1 {
			address, _ := net.ResolveTCPAddr("tcp", route.Host)
			options.Cluster, options.Routes = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: address.Port}, routes
		}
		if edit != nil {
			edit(options)
		}
		s := n.start(options)
		n.Servers, n.options, urls = append(n.Servers, s), append(n.options, options), append(urls, s.ClientURL())
	}
	n.settings.URL, n.settings.Replicas = strings.Join(urls, ","), int32(count)
	if count > 1 {
		Eventually(t, "the cluster to form", func() error {
			for _, s := range n.Servers {
				if len(s.JetStreamClusterPeers()) == count {
					return nil
				}
			}
			return fmt.Errorf("no leader has %d peers", count)
		})
	}
	return n
}

func (n *NATS) start(options *server.Options) *server.Server {
	n.t.Helper()
	s, err := server.NewServer(options.Clone())
	if err != nil {
		n.t.Fatal(err)
	}
	s.Start()
	n.t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(patience) {
		n.t.Fatal("The NATS server did not start")
	}
	return s
}

// Restart stops a server, calls meanwhile, and starts it with the same files. It gets a new port, since another test may have
// taken the old one.
func (n *NATS) Restart(i int, meanwhile func()) {
	n.t.Helper()
	oldURL := n.Servers[i].ClientURL()
	n.Servers[i].Shutdown()
	n.Servers[i].WaitForShutdown()
	meanwhile()
	n.Servers[i] = n.start(n.options[i])
	n.Configure(func(s *config.StoreSettings) { s.URL = strings.Replace(s.URL, oldURL, n.Servers[i].ClientURL(), 1) })
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// Configure stands for an edit of config-store.
func (n *NATS) Configure(edit func(*config.StoreSettings)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit(&n.settings)
}

// Settings returns the values of config-store.
func (n *NATS) Settings() config.StoreSettings {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.settings
}

// Store returns a new client, of the installation that has this controller's key.
func (n *NATS) Store(installation identity.PublicKey) *storage.Store {
	store := storage.New(storage.Options{
		Keys:     &keys.Gateway{Controller: installation},
		Secrets:  n.Kube.CoreV1().Secrets("stoke-system"),
		Settings: n.Settings,
	})
	n.t.Cleanup(store.Close)
	return store
}

// Eventually repeats an attempt until it works, as agents and the command line do.
func Eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatalf("Gave up waiting for %s: %v", what, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
