package testbed

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"
)

// dieWithParent keeps a test that is killed from leaving its servers behind.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// reservePort returns a free loopback address, and keeps it from being given to
// anybody else while its server is down. A socket that is bound but does not
// listen does that: connections are refused, and the server can still bind.
func reservePort(tb testing.TB) (string, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	tb.Cleanup(func() { _ = syscall.Close(fd) })
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return "", err
	}
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return "", err
	}
	name, err := syscall.Getsockname(fd)
	if err != nil {
		return "", err
	}
	bound, _ := name.(*syscall.SockaddrInet4)
	return fmt.Sprintf("127.0.0.1:%d", bound.Port), nil
}
