// Package chaos has only a test: client processes share locks on five real
// servers while both are killed, frozen, wiped and cut off.
//
//	go test ./internal/chaos -v -chaos.for=10m -timeout=15m
package chaos
