// Consumer runs the EventTriggers of one namespace and service account.
package main

import "stoke.dev/stoke/pkg/consumer"

func main() { consumer.Main() }
