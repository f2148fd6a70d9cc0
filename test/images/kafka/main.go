// Kafka stands in for a Kafka broker, with franz-go's kfake. It listens on $POD_IP, and keeps its topics in memory.
package main

import (
	"log"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	// kfake tells its clients the address that it listens on.
	listen := func(network, _ string) (net.Listener, error) {
		return net.Listen(network, net.JoinHostPort(os.Getenv("POD_IP"), "9092"))
	}
	if _, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(listen)); err != nil {
		log.Fatal(err)
	}
	select {}
}
