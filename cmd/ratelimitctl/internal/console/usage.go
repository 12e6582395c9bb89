package console

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

func (a *api) registerUsage(routes huma.API) {
	page := routes.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[quota.UsagePage](), true, "")
	huma.Register(routes, huma.Operation{
		OperationID: "usage", Method: http.MethodGet, Path: "/v1/usage",
		Summary: "What each client has used in a period",
		Description: "As JSON it comes in pages, and as CSV whole. The header " + missingHeader + " of a CSV says " +
			"which rows it lacks, and so does the trailer for those that turn up on the way. If Redis fails half " +
			"way, the connection is broken off.",
		RejectUnknownQueryParameters: true,
		Responses: map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{
			"application/json": {Schema: page},
			"text/csv":         {Schema: &huma.Schema{Type: huma.TypeString}},
		}}},
	}, a.usage)
	route(routes, huma.Operation{
		OperationID: "bans", Method: http.MethodGet, Path: "/v1/bans",
		Summary: "The bans that are running, in no set order",
	}, a.bans)
}

// A PageInput asks for a part of a list.
type PageInput struct {
	Cursor string `query:"cursor" maxLength:"256" doc:"The last page's next. A list ends with a page that has none."`
	Size   int    `query:"size" minimum:"1" maximum:"1000" default:"100" doc:"Roughly. Any page may be empty."`
}

func (in *PageInput) page() quota.Page { return quota.Page{Cursor: in.Cursor, Size: in.Size} }

type bansInput struct {
	Filter
	PageInput
}

func (a *api) bans(ctx context.Context, in *bansInput) (*quota.BanList, error) {
	return a.deployment.Bans(ctx, in.query(), in.page())
}

type usageInput struct {
	Filter
	WindowFilter
	PageInput
	Period string `query:"period" maxLength:"16" doc:"Such as 2026-11, a day, a year or previous. Empty for now."`
	Search string `query:"search" maxLength:"256" doc:"Only clients whose name or identity holds this, in any case."`
	Format string `query:"format" enum:"json,csv" doc:"By default JSON, unless Accept is text/csv."`
	Accept string `header:"Accept" hidden:"true"`
}

func (in *usageInput) wantsCSV() bool {
	return in.Format == "csv" || in.Format == "" && strings.HasPrefix(in.Accept, "text/csv")
}

func (in *usageInput) finds(row *quota.Row) bool {
	search := strings.ToLower(in.Search)
	return search == "" ||
		strings.Contains(strings.ToLower(row.Client), search) ||
		strings.Contains(strings.ToLower(row.Identity), search)
}

// usage reads a page even for an export, so that most failures come while there is still a status to give them.
func (a *api) usage(ctx context.Context, in *usageInput) (*huma.StreamResponse, error) {
	q, err := in.narrow(in.query())
	if err != nil {
		return nil, problemOf(err)
	}
	period, err := quota.ParsePeriod(in.Period)
	if err != nil {
		return nil, problemOf(err)
	}
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	page, err := a.deployment.UsagePage(ctx, q, period, in.page())
	if err != nil {
		return nil, problemOf(err)
	}

	return &huma.StreamResponse{Body: func(response huma.Context) {
		if in.wantsCSV() {
			sayMissing(response, missingHeader, page.Missing)
			a.export(response, q, period, in.finds)
			return
		}
		page.Rows = slices.DeleteFunc(page.Rows, func(row quota.Row) bool { return !in.finds(&row) })
		response.SetHeader("Content-Type", "application/json")
		_ = json.NewEncoder(response.BodyWriter()).Encode(page) // the client has left
	}}, nil
}

const missingHeader = "Missing-Rows"

func sayMissing(response huma.Context, header string, missing quota.Missing) {
	for _, sentence := range missing {
		response.AppendHeader(header, strconv.QuoteToASCII(sentence))
	}
}

// export writes all rows as it reads them.
func (a *api) export(response huma.Context, q quota.Query, period quota.Period, wanted func(*quota.Row) bool) {
	response.SetHeader("Content-Type", "text/csv; charset=utf-8")
	response.SetHeader("Content-Disposition", `attachment; filename="usage.csv"`)
	out := quota.NewCSV(response.BodyWriter())
	missing, err := a.deployment.Usage(response.Context(), q, period, func(row *quota.Row) error {
		if !wanted(row) {
			return nil
		}
		return out.Write(row)
	})
	if err != nil || out.Flush() != nil {
		panic(http.ErrAbortHandler) // this is how net/http breaks a reply off, so that it cannot pass for whole
	}
	sayMissing(response, http.TrailerPrefix+missingHeader, missing)
}
