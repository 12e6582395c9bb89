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

var timezoneField = schema.Field{
	Name: "timezone", Type: schema.String, IfUnset: "UTC",
	Must:    must{schema.Among("an IANA time zone", strings.Fields(zoneNames))},
	Refusal: "must be an IANA time zone, such as Europe/Berlin or America/New_York",
	Doc: "The time zone, such as `Europe/Berlin`, at whose midnight `fixed` days and `calendar` months and years turn, " +
		"in the main limit and in every rule.",
}

// zones loads each zone when it is first used.
var zones = sync.OnceValue(func() map[string]func() (*time.Location, error) {
	all := map[string]func() (*time.Location, error){}
	for name := range strings.FieldsSeq(zoneNames) {
		load := sync.OnceValues(func() (*time.Location, error) { return time.LoadLocation(name) })
		all[name], all[strings.ReplaceAll(name, "/", ":")] = load, load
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
