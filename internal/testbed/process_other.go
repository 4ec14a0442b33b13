//go:build !linux

package testbed

import (
	"os/exec"
	"testing"
)

func dieWithParent(*exec.Cmd) {}

// reservePort returns a loopback address that was free a moment ago.
func reservePort(testing.TB) (string, error) {
	listener, err := listenLoopback()
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
