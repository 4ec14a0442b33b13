package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func checkSale(t *testing.T, urls string) {
	t.Helper()
	var out strings.Builder
	testbed.Check(t, run(&out, urls))
	for _, want := range []string{"oversold by", "2 of the 5 nodes die", "Sold 30 of 30", "is refused", "Sold 1 of 1"} {
		if got := out.String(); !strings.Contains(got, want) || strings.Contains(got, "oversold by 0") {
			t.Fatalf("want overselling and %q in:\n%s", want, got)
		}
	}
}

func TestSaleOnEmbeddedNodes(t *testing.T) { checkSale(t, "") }

func TestSaleLeavesRealServersAlone(t *testing.T) {
	t.Setenv(testbed.TLSEnv, "") // a URL cannot name a certificate authority
	cluster := testbed.Real(t, 5)
	var urls []string
	for _, n := range cluster.Nodes {
		testbed.Check(t, n.Admin.Set(t.Context(), "data", "kept", 0).Err())
		urls = append(urls, n.Addr)
	}
	checkSale(t, strings.Join(urls, ","))
	for _, n := range cluster.Nodes {
		if got := n.Admin.Get(t.Context(), "data"); got.Val() != "kept" {
			t.Errorf("%s: %v", n.Addr, got)
		}
	}
}

func TestBadNodesAreRefused(t *testing.T) {
	if err := run(new(strings.Builder), "redis://"); !errors.Is(err, redlock.ErrInvalid) {
		t.Fatalf("got %v, want ErrInvalid", err)
	}
}
