package node

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SidePrefix starts every key and channel that is not a lock itself.
const SidePrefix = "__redlock__:"

const (
	// valuePrefix carries the version of the stored format.
	valuePrefix = "rl1:"

	// stripes is how many fencing marks a node keeps. With the hash in
	// NewKeys it is part of the stored format.
	stripes = 1024

	// slots is how finely a node tells names apart to keep them in order.
	slots = 8192
)

// Keys are the keys of one lock.
type Keys struct {
	names   []string
	slots   []uint16
	stripes []uint16 // distinct
}

// NewKeys returns the keys with the given names, which it keeps.
func NewKeys(names []string) Keys {
	n := len(names)
	hashes := make([]uint16, 2*n)
	for i, name := range names {
		sum := crc32.ChecksumIEEE([]byte(name))
		hashes[i], hashes[n+i] = uint16(sum%slots), uint16(sum%stripes)
	}
	slices.Sort(hashes[n:])
	return Keys{names: names, slots: hashes[:n], stripes: slices.Compact(hashes[n:])}
}

// Len returns the number of keys, of which a nil Keys has none.
func (k *Keys) Len() int {
	if k == nil {
		return 0
	}
	return len(k.names)
}

// Mode is the way in which a name is held. The zero Mode is exclusive.
type Mode struct {
	Shared  bool
	Permits int   // how many permits the name has
	Permit  int   // which of them, from 0
	Tick    int64 // the tick that an exclusive holder runs, in Unix microseconds
}

// Exclusive reports whether the mode admits no other holder.
func (m Mode) Exclusive() bool { return !m.Shared && m.Permits == 0 }

// Group is the same for modes that wait for the same thing.
func (m Mode) Group() string {
	switch {
	case m.Shared:
		return "s"
	case m.Permits > 0:
		return "p" + strconv.Itoa(m.Permits)
	}
	return "x"
}

// Value is what a holder stores under its keys.
type Value struct {
	// Began is when the call began, in Unix microseconds. The older wins a tie.
	Began int64
	// Nonce makes the value unique to one attempt.
	Nonce    Nonce
	Token    int64
	Mode     Mode
	Metadata string
}

// Nonce is a random identifier.
type Nonce [12]byte

// NewNonce returns a fresh Nonce.
func NewNonce() (n Nonce) {
	_, _ = rand.Read(n[:]) // documented never to fail
	return n
}

func (n Nonce) String() string { return base64.RawURLEncoding.EncodeToString(n[:]) }

// String returns the stored form, in which values sort by Began. The scripts
// rely on the identity being its first 36 bytes, the token bytes 38 to 53, and the
// mode starting at byte 55.
func (v Value) String() string {
	b := append(make([]byte, 0, 128), valuePrefix...)
	b = appendStamp(b, v.Began)
	b = base64.RawURLEncoding.AppendEncode(b, v.Nonce[:])
	b = appendStamp(append(b, ':'), v.Token)
	b = append(append(b, ':'), v.Mode.Group()...)
	switch {
	case v.Mode.Permits > 0:
		b = strconv.AppendInt(append(b, '/'), int64(v.Mode.Permit), 10)
	case v.Mode.Tick > 0:
		b = strconv.AppendInt(b, v.Mode.Tick, 10)
	}
	return string(append(append(b, ':'), v.Metadata...))
}

// appendStamp appends n as 16 digits.
func appendStamp(b []byte, n int64) []byte {
	for limit := int64(1e15); limit > max(n, 1); limit /= 10 {
		b = append(b, '0')
	}
	return strconv.AppendInt(b, n, 10)
}

var valueHead = regexp.MustCompile(`^rl1:(\d{16})([\w-]{16}):(\d{16}):(?:x(\d{0,17})|(s)|p([1-9]\d{0,5})/(\d{1,6})):`)

// ParseValue reverses [Value.String]. It reports false for a foreign value.
func ParseValue(s string) (Value, bool) {
	part := valueHead.FindStringSubmatch(s[:min(len(s), 80)])
	if part == nil {
		return Value{}, false
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(part[i], 10, 64) // an absent part is 0
		return n
	}
	v := Value{
		Began:    number(1),
		Token:    number(3),
		Mode:     Mode{Tick: number(4), Shared: part[5] != "", Permits: int(number(6)), Permit: int(number(7))},
		Metadata: s[len(part[0]):],
	}
	_, err := base64.RawURLEncoding.Decode(v.Nonce[:], []byte(part[2]))
	return v, err == nil
}

// Ticket returns the ticket of a client's call that began at the given time.
// Tickets sort by that time.
func Ticket(began int64, client Nonce, mode Mode) string {
	return string(appendStamp(nil, began)) + client.String() + ":" + mode.Group()
}

// Roster describes a founded set of nodes: its restart window and the
// incarnations that were there before the first grant.
type Roster string

// NewRoster returns the roster of a set with the given window and founders.
func NewRoster(window time.Duration, incarnations []string) Roster {
	return Roster(fmt.Sprintf("%d:%s", millis(window), strings.Join(incarnations, ",")))
}

// Window returns the set's restart window.
func (r Roster) Window() time.Duration {
	digits, _, _ := strings.Cut(string(r), ":")
	ms, _ := strconv.ParseInt(digits, 10, 64) // a damaged roster mismatches
	return time.Duration(ms) * time.Millisecond
}

// millis rounds up, so that a node never keeps less than was asked.
func millis(d time.Duration) int64 {
	return max(int64((d+time.Millisecond-1)/time.Millisecond), 0)
}
