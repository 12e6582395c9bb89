package identity

import (
	"net/netip"
	"strings"

	"rate-limiting-go/limiter"
)

// carriers are the IPv6 prefixes whose addresses stand for a client on IPv4. Counting them by their /64
// would merge all the clients of a translator or a Teredo server, and give a 6to4 site 65,536 counters.
var carriers = []struct {
	prefix netip.Prefix
	offset int  // of the IPv4 address, in bytes
	mask   byte // that each of its bytes is XORed with
}{
	{netip.MustParsePrefix("64:ff9b::/96"), 12, 0},    // NAT64, RFC 6052
	{netip.MustParsePrefix("::ffff:0:0:0/96"), 12, 0}, // SIIT, RFC 2765
	{netip.MustParsePrefix("::/96"), 12, 0},           // IPv4-compatible, RFC 4291
	{netip.MustParsePrefix("2002::/16"), 2, 0},        // 6to4, RFC 3056
	{netip.MustParsePrefix("2001::/32"), 12, 0xff},    // Teredo, RFC 4380
}

// localNAT64 is for a network's own translators (RFC 8215). Each chooses where the IPv4 address goes, so
// the whole address is the client.
var localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")

// OfIP returns an address's identity. For IPv6 that is the IPv4 address that it stands for, or else its
// /64, all of which one client may hold.
func OfIP(ip string) Identity {
	addr, err := netip.ParseAddr(ip)
	switch {
	case err != nil: // Kong listens on a Unix socket
		return plain("ip", limiter.Digest(ip))
	case !strings.Contains(ip, ":"):
		return plain("ip", ip)
	}
	addr = clientOf(addr)
	if addr.Is4() || localNAT64.Contains(addr) {
		return plain("ip", addr.String())
	}
	return plain("ip", netip.PrefixFrom(addr, 64).Masked().String())
}

// clientOf returns the IPv4 address that addr stands for, or else addr.
func clientOf(addr netip.Addr) netip.Addr {
	for _, c := range carriers {
		if c.prefix.Contains(addr) && !addr.IsLoopback() {
			bytes := addr.As16()
			ipv4 := [4]byte(bytes[c.offset:])
			for i := range ipv4 {
				ipv4[i] ^= c.mask
			}
			return netip.AddrFrom4(ipv4)
		}
	}
	return addr.Unmap()
}
