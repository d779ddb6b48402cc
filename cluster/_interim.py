import uuid
from dataclasses import asdict, replace
from packshot.cluster.catalog import *
from packshot.cluster import catalog as _c, ingestion as _i
from packshot.cluster.records import make_record
from packshot.proto.requests import NewImage
def new_values(o): return {"settings": pack(asdict(Settings(uuid.uuid4().hex, o.shards or 1))), "vocabulary": Vocabulary.default().to_bytes()}
def settings_in(v): return Settings(**unpack(v["settings"]))
def values_for(v, shards): return dict(v) | {"settings": pack(asdict(replace(settings_in(v), catalog_id=uuid.uuid4().hex, shards=shards)))}
def create_shard(path, v, place): return LocalShard.create(path, Vocabulary.from_bytes(v["vocabulary"]).words, dict(v) | {"place": pack(place)})
def open_shards(path, create, o): return _c.open_shards(path, create, o.shards)
source_of = _i._source
def Recorder(v): return Vocabulary.from_bytes(v["vocabulary"])
def prepare(batch, voc):
    out = []
    for row, content in batch:
        try:
            _i.check_product_id(row.product_id)
            out.append(_i.Put(row.product_id, [make_record(NewImage(content, source_of(row), row.box), voc)], row.metadata, replace_sources=True))
        except (_i.ImageError, _i.InvalidArgumentError) as e:
            out.append(_i.RowFailure(row.origin, row.product_id, row.image, str(e)))
    return out
