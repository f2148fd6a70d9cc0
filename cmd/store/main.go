//go:build unix

// Store keeps Stoke's data that does not belong in etcd.
package main

import "stoke.dev/stoke/pkg/store"

func main() { store.Main() }
