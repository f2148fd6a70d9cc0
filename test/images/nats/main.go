// Nats is one server of a NATS cluster, standing in for one that a user runs. It takes nats-server's own flags.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/nats-io/nats-server/v2/server"
)

func main() {
	options, err := server.ConfigureOptions(flag.CommandLine, os.Args[1:], server.PrintServerAndExit, flag.Usage, server.PrintTLSHelpAndDie)
	if err != nil {
		log.Fatal(err)
	}
	nats, err := server.NewServer(options)
	if err != nil {
		log.Fatal(err)
	}
	nats.ConfigureLogger()
	nats.Start()
	nats.WaitForShutdown()
}
