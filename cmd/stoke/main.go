// Command stoke is Stoke's command line; see package cli.
package main

import "stoke.dev/stoke/pkg/cli"

func main() { cli.Main() }
