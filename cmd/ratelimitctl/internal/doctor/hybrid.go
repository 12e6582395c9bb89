package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
)

// goneAfter is how long a data plane may be silent. It reports to its control plane every 30 s, and Kong
// goes on listing it for two weeks after it has gone.
const goneAfter = 90 * time.Second

// A dataPlane is what a control plane knows of one.
type dataPlane struct {
	Hostname   string
	IP         string
	LastSeen   int64  `json:"last_seen"`
	SyncStatus string `json:"sync_status"`
	ConfigHash string `json:"config_hash"`
}

func (d dataPlane) String() string { return d.Hostname + " (" + d.IP + ")" }

// DataPlanes checks that the data planes of a control plane take its configuration.
func DataPlanes(ctx context.Context, admin *kongadmin.Client, now time.Time) (results []Result) {
	const check = "data planes"
	var live []dataPlane
	err := kongadmin.List(ctx, admin, "/clustering/data-planes", func(d dataPlane) {
		if now.Sub(time.Unix(d.LastSeen, 0)) < goneAfter {
			live = append(live, d)
		}
	})
	if err != nil {
		return []Result{warning(check, "not checked: "+err.Error(), "let this command read /clustering/data-planes")}
	}
	if len(live) == 0 {
		return []Result{warning(check, "none is connected", "see a data plane's error log")}
	}

	const whyRefused = "a data plane refuses a whole configuration that has a field which its release lacks, and " +
		"its error log then says so: use new fields only once every data plane is upgraded"
	configs := map[string]bool{}
	for _, d := range live {
		switch {
		case d.SyncStatus != "normal" && d.SyncStatus != "unknown":
			results = append(results, failed(check, fmt.Sprintf("%s gets no configuration: %s", d, d.SyncStatus),
				"give it the plugins of the control plane; upgrade the control plane before its data planes"))
		case strings.Trim(d.ConfigHash, "0") == "":
			results = append(results, warning(check, fmt.Sprintf("%s has not reported a configuration", d),
				"if that is still so in a minute: "+whyRefused))
		default:
			configs[d.ConfigHash] = true
		}
	}
	if len(configs) > 1 {
		results = append(results, warning(check, fmt.Sprintf("they run %d different configurations", len(configs)),
			"if that is still so in a minute: "+whyRefused))
	}
	if len(results) > 0 {
		return results
	}
	const healthy = "%d are connected and run one configuration; to check a data plane's release and server, " +
		"run doctor there"
	return []Result{ok(check, healthy, len(live))}
}
