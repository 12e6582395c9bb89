package doctor

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"rate-limiting-go/plugin/backpressure"
	"rate-limiting-go/plugin/launcher"
	"rate-limiting-go/plugin/ratelimit/config"
)

const (
	metricsTimeout = 10 * time.Second
	maxScrape      = 64 << 20
)

// A trouble is a counter that stays at zero on a server with which all is well.
type trouble struct {
	metric string // without the server's prefix
	counts string
	fix    string
}

var troubles = []trouble{
	{metric: "errors_total", counts: "requests that got 500", fix: seeTheLog},
	{
		metric: "misconfigured_requests_total",
		counts: "requests that met a config with a mistake or an unusable vault value",
		fix:    seeTheLog,
	},
	{
		metric: "uncounted_hits_total",
		counts: "hits that were lost, and are in no count",
		fix:    "the metric's reason label and its log say how; the clients concerned got that much more",
	},
	{
		metric: "unchecked_requests_total",
		counts: "requests that the bridge passed or refused without a server",
		fix:    "Kong's error log says when, and why",
	},
	{metric: "unsettled_replies_total", counts: "replies whose cost was not charged", fix: seeTheLog},
	{
		metric: "unread_bodies_total",
		counts: "requests whose body it was too busy to read",
		fix:    "give the node more cores, or limit those routes by something other than the body first",
	},
	{
		metric: "evictions_total",
		counts: "keys that it dropped for want of room",
		fix:    "raise -max-keys; a dropped key of a local limit starts again from zero",
	},
}

const seeTheLog = "its log says why, and whether that is still happening"

// A MetricsSource is where a server's metrics are read.
type MetricsSource struct {
	Label  string // for the results
	URL    string
	Client *http.Client
}

// MetricsAt returns the source for a server's -metrics-listen.
func MetricsAt(rawURL string) MetricsSource {
	label := "the server"
	address, err := url.Parse(rawURL)
	if err == nil && address.Host != "" {
		label = address.Host
	}
	return MetricsSource{Label: label, URL: rawURL, Client: &http.Client{Timeout: metricsTimeout}}
}

// MetricsBeside returns the source for the server on a socket, if the bridge runs that server and it is there.
func MetricsBeside(s Server) (source MetricsSource, found bool) {
	dir := launcher.Dir(filepath.Dir(s.Socket))
	_, err := dir.Status()
	source = MetricsSource{Label: s.Name, URL: "http://server/metrics", Client: dir.Client(metricsTimeout)}
	return source, dir.Socket() == s.Socket && err == nil
}

// Metrics checks what only a running server knows: whether it reaches Redis with the secrets that Kong gave
// it, whether it could read each config, what it has lost, and whether the bridge has reached it.
func Metrics(ctx context.Context, source MetricsSource, node Node) (results []Result) {
	const check = "server"
	sums, err := scrape(ctx, source)
	plugin, prefix := config.Name, "rate_limiting_"
	if _, found := sums["backpressure_errors_total"]; found {
		plugin = backpressure.Name
		prefix = "backpressure_"
	}
	if _, ours := sums[prefix+"errors_total"]; err != nil || !ours {
		detail := source.Label + " does not have the metrics of " + config.Name
		if err != nil {
			detail = fmt.Sprintf("cannot read the metrics of %s: %v", source.Label, err)
		}
		const fix = "start it with -metrics-listen ADDRESS, and pass --metrics http://ADDRESS/metrics"
		return []Result{failed(check, detail, fix)}
	}

	if sums[prefix+"degraded"] > 0 {
		detail := source.Label + " finds Redis unreachable or slow"
		results = append(results, failed(check, detail, "its log names the Redis and the cause"))
	}
	for _, t := range troubles {
		if count := sums[prefix+t.metric]; count > 0 {
			detail := fmt.Sprintf("%s: %s, since it started: %.0f", source.Label, t.counts, count)
			results = append(results, warning(check, detail, t.fix))
		}
	}
	isDue := node.Bridged(plugin) && node.Uses(plugin) && !node.IsControlPlane()
	if isDue && sums[prefix+"bridge_connections"] == 0 {
		results = append(results, warning(check, "no Kong worker is connected through the bridge to "+source.Label,
			"send a request to a limited route. If this warning stays, Kong's error log says why"))
	}
	if len(results) == 0 {
		return []Result{ok(check, "%s reports no trouble since it started", source.Label)}
	}
	return results
}

// scrape returns the sum of each counter's or gauge's series, by name.
func scrape(ctx context.Context, source MetricsSource) (map[string]float64, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source.URL, nil)
	if err != nil {
		return nil, err
	}
	resp, err := source.Client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer was %s", resp.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(resp.Body, maxScrape))
	sums := map[string]float64{}
	for name, family := range families {
		for _, series := range family.GetMetric() {
			sums[name] += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return sums, err
}
