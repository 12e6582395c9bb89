package config

import (
	_ "embed"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for a machine that has no zoneinfo

	"rate-limiting-go/plugin/schema"
)

// zoneNames lists the zones that time/tzdata holds, so that Kong can refuse any other. They are the
// files in Go's lib/time/zoneinfo.zip.
//
//go:embed zones.txt
var zoneNames string

var isZone = schema.Among("an IANA time zone", strings.Fields(zoneNames))

func timezoneField[T any](ifUnset, doc string, store func(target *T, zone *time.Location)) schema.Field {
	return schema.Field{
		Name: "timezone", Type: schema.String, IfUnset: ifUnset, Doc: doc,
		Must: must{isZone}, Refusal: "must be an IANA time zone, such as Europe/Berlin or America/New_York",
		Into: schema.Bind(func(target *T, name string) { store(target, Zone(name)) }),
	}
}

// zones loads each zone when it is first used.
var zones = sync.OnceValue(func() map[string]func() (*time.Location, error) {
	all := map[string]func() (*time.Location, error){}
	for name := range strings.FieldsSeq(zoneNames) {
		load := sync.OnceValues(func() (*time.Location, error) { return time.LoadLocation(name) })
		all[name] = load
		all[strings.ReplaceAll(name, "/", ":")] = load
	}
	return all
})

// Zone returns the IANA time zone of that name, or nil if there is none. Colons may stand for the
// slashes, which a Kong tag cannot hold.
func Zone(name string) *time.Location {
	if load := zones()[name]; load != nil {
		zone, _ := load()
		return zone
	}
	return nil
}
