package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/progress"
)

type hostModel interface {
	diskModel | sizeModel | namesModel | poolModel | powerModel | entriesModel
}

// hostResource speaks the engine's protocol for a resource that is a few calls to the host.
type hostResource[M hostModel] struct {
	host   *virtspace
	name   string
	schema schema.Schema
	// apply fills in what is computed. prior is nil for a new one.
	apply func(ctx context.Context, conn *connection.Conn, prior, planned *M) error
	read  func(context.Context, *connection.Conn, *M) (exists bool, err error)
	// The rest may be nil. check refuses a change at plan time.
	remove func(context.Context, *connection.Conn, *M) error
	check  func(prior, planned *M) error
	// movedFrom is a type of the libvirt provider whose state move takes over.
	movedFrom string
	move      func(state []byte) (*M, error)
}

func (r hostResource[M]) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = r.name
}

func (r hostResource[M]) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = r.schema
}

// do reports whether work was done, and passes its warnings on.
func (r hostResource[M]) do(ctx context.Context, verb string, problems *diag.Diagnostics, work func(context.Context, *connection.Conn) error) bool {
	if problems.HasError() {
		return false
	}
	conn, err := r.host.connect(ctx)
	if err == nil {
		err = work(progress.With(ctx, func(event progress.Event) {
			if event.Kind == progress.EventWarning {
				problems.AddWarning(r.name+" warns", event.Text)
			}
		}), conn)
	}
	if err != nil {
		problems.AddError("Cannot "+verb+" "+r.name, err.Error())
	}
	return err == nil
}

func (r hostResource[M]) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	var planned M
	response.Diagnostics.Append(request.Plan.Get(ctx, &planned)...)
	if r.do(ctx, "create", &response.Diagnostics, func(ctx context.Context, conn *connection.Conn) error { return r.apply(ctx, conn, nil, &planned) }) {
		response.Diagnostics.Append(response.State.Set(ctx, &planned)...)
	}
}

func (r hostResource[M]) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	var prior, planned M
	response.Diagnostics.Append(append(request.State.Get(ctx, &prior), request.Plan.Get(ctx, &planned)...)...)
	if r.do(ctx, "change", &response.Diagnostics, func(ctx context.Context, conn *connection.Conn) error { return r.apply(ctx, conn, &prior, &planned) }) {
		response.Diagnostics.Append(response.State.Set(ctx, &planned)...)
	}
}

func (r hostResource[M]) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	var model M
	if response.Diagnostics.Append(request.State.Get(ctx, &model)...); response.Diagnostics.HasError() {
		return
	}
	r.host.refresh(ctx, response, func(conn *connection.Conn) (bool, error) {
		exists, err := r.read(ctx, conn, &model)
		if exists && err == nil {
			response.Diagnostics.Append(response.State.Set(ctx, &model)...)
		}
		return exists, err
	})
}

func (r hostResource[M]) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	var model M
	if response.Diagnostics.Append(request.State.Get(ctx, &model)...); r.remove != nil {
		r.do(ctx, "remove", &response.Diagnostics, func(ctx context.Context, conn *connection.Conn) error { return r.remove(ctx, conn, &model) })
	}
}

func (r hostResource[M]) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	if r.check == nil || request.State.Raw.IsNull() || request.Plan.Raw.IsNull() {
		return
	}
	var prior, planned M
	if response.Diagnostics.Append(append(request.State.Get(ctx, &prior), request.Plan.Get(ctx, &planned)...)...); response.Diagnostics.HasError() {
		return
	}
	if err := r.check(&prior, &planned); err != nil {
		response.Diagnostics.AddError("Cannot change "+r.name, err.Error())
	}
}

func (r hostResource[M]) MoveState(context.Context) []resource.StateMover {
	return []resource.StateMover{{StateMover: func(ctx context.Context, request resource.MoveStateRequest, response *resource.MoveStateResponse) {
		if request.SourceTypeName != r.movedFrom { // the framework then refuses
			return
		}
		model, err := r.move(request.SourceRawState.JSON)
		if err != nil {
			response.Diagnostics.AddError("Cannot read the state of a "+r.movedFrom, err.Error())
			return
		}
		response.Diagnostics.Append(response.TargetState.Set(ctx, model)...)
	}}}
}
