package redlock

import (
	"strings"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// Limits on input, well above real use.
const (
	maxNameBytes     = 16 << 10
	maxMetadataBytes = 16 << 10
	maxNames         = 10_000
	maxPermits       = 10_000
	maxDuration      = 10 * 365 * 24 * time.Hour
	minWindow        = 100 * time.Millisecond
)

func checkPositive(what string, d time.Duration) error {
	switch {
	case d <= 0:
		return invalid("%s %v is not positive", what, d)
	case d > maxDuration:
		return invalid("%s %v is over the limit of 10 years", what, d)
	}
	return nil
}

func (c *Client) checkLease(what string, d time.Duration) error {
	if d > 0 && c.clock.trusted(d) <= timerLead {
		return invalid("%s %v is too short to outlast clock drift", what, d)
	}
	return checkPositive(what, d)
}

func checkKey(what, key string) error {
	switch {
	case len(key) > maxNameBytes:
		return invalid("%s of %d bytes is over the limit of %d", what, len(key), maxNameBytes)
	case strings.HasPrefix(key, node.SidePrefix):
		return invalid("%s starts with the reserved %q", what, node.SidePrefix)
	}
	return nil
}
