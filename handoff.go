package redlock

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// Detach ends the lock here and leaves it taken on the nodes for ttl, for one
// [Client.Resume] of the handle, in any process. The handle is printable and
// holds the lock's names. Nobody renews a detached lock, so Resume needs a majority
// of nodes that have kept their data since a restart window before Detach.
//
// If Detach fails, the caller has the lock as after a failed [Lock.Extend].
func (l *Lock) Detach(ctx context.Context, ttl time.Duration) (handle string, err error) {
	failed := l.extend(ctx, ttl)
	if failed == nil {
		// Extending has made the handle good. This only trims a longer expiry.
		if failed = l.release(ctx, ttl, nil); !failed.is(ErrLost) {
			return l.handle(ttl), nil
		}
	}
	return "", failed.about("detach", l.r.names...)
}

// Resume takes over a detached lock, of the same kind and with a new token. It
// works once: for a handle that has been resumed or has expired it fails with
// [ErrLost]. After [ErrNoQuorum] it can be tried again. The client needs the same
// nodes and prefix as the one that detached.
func (c *Client) Resume(ctx context.Context, handle string, opts ...LockOption) (*Lock, error) {
	h, err := parseHandle(handle)
	if err != nil {
		return nil, failure(err, resumeCall.op)
	}
	r, err := c.newRequest(ctx, resumeCall, h.names, opts)
	if err != nil {
		return nil, err
	}
	r.detached, r.mode = h, h.value.Mode
	l, err := r.acquire()
	if err == nil {
		r.clearDetached()
	}
	return l, err
}

// clearDetached removes the detached value from nodes that missed the takeover, or
// to which a rival that lost has handed it back.
func (r *request) clearDetached() {
	if r.detached != nil {
		r.c.tell(node.Op{Verb: node.Release, Keys: &r.keys, Value: r.detached.value.String()})
	}
}

// A handle names a detached lock. Its text is handlePrefix and, in URL-safe
// base64, the expiry and the time of making as 8 bytes of Unix milliseconds each,
// the value and the names, each after 2 bytes of length, and a CRC-32 of all that.
type handle struct {
	value   node.Value // without metadata
	names   []string
	expires time.Time
	made    time.Time
}

const handlePrefix = "rlh1."

func (l *Lock) handle(ttl time.Duration) string {
	value, _ := node.ParseValue(l.value)
	value.Metadata = ""
	return (&handle{value: value, names: l.r.names, expires: time.Now().Add(ttl), made: time.Now()}).String()
}

func (h *handle) String() string {
	b := binary.BigEndian.AppendUint64(nil, uint64(h.expires.UnixMilli()))
	b = binary.BigEndian.AppendUint64(b, uint64(h.made.UnixMilli()))
	for _, part := range append([]string{h.value.String()}, h.names...) {
		b = append(binary.BigEndian.AppendUint16(b, uint16(len(part))), part...)
	}
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return handlePrefix + base64.RawURLEncoding.EncodeToString(b)
}

func parseHandle(text string) (*handle, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), handlePrefix)
	if !ok {
		return nil, invalid("the handle does not start with %q; it is not one, or is of a later version", handlePrefix)
	}
	damaged := invalid("the handle is damaged or cut short")
	b, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(b) - crc32.Size
	if err != nil || end < 16 || crc32.ChecksumIEEE(b[:end]) != binary.BigEndian.Uint32(b[end:]) {
		return nil, damaged
	}

	var parts []string
	for rest := b[16:end]; len(rest) > 0; {
		if len(rest) < 2 || len(parts) > maxNames {
			return nil, damaged
		}
		size := 2 + int(binary.BigEndian.Uint16(rest))
		if size > len(rest) {
			return nil, damaged
		}
		parts, rest = append(parts, string(rest[2:size])), rest[size:]
	}
	if len(parts) < 2 {
		return nil, damaged
	}
	value, ok := node.ParseValue(parts[0])
	if !ok {
		return nil, damaged
	}
	at := func(i int) time.Time { return time.UnixMilli(int64(binary.BigEndian.Uint64(b[i:]))) }
	return &handle{value: value, names: parts[1:], expires: at(0), made: at(8)}, nil
}
