//! Makes stores of format 1, which no engine writes any more.

use super::bytes::{BATCH_HEADER, DEFINITION, OLD_DEFINITION, batches, checksum_at, records};
use super::disk::Files;
use crate::host::method;
use leveret_codec::method::{ExchangeDeclare, QueueBind, QueueDeclare};
use leveret_codec::{BStr, Table};
use leveret_engine::Layout;

/// Writes the batches of a segment with no pages and no checkpoint as format 1 would have, from segment `first` on.
pub fn rewrite(source: &[u8], first: u32, layout: Layout) -> Files {
    let (mut files, mut id) = (Files::new(), first);
    for batch in batches(source) {
        id += u32::from(files.get(&id).is_some_and(|file| file.len() >= layout.segment_size as usize));
        let file = files.entry(id).or_default();
        let start = file.len();
        file.extend(&source[batch.start..][..BATCH_HEADER]);
        for (kind, record) in records(source, batch.start) {
            let covered = &source[record][8..];
            let covered = if kind == DEFINITION { old_definition(&covered[1..]) } else { covered.to_vec() };
            let checksum = checksum_at(id, file.len(), &covered);
            file.extend([&(covered.len() as u32).to_le_bytes()[..], &checksum, &covered].concat());
        }
        let records_length = (file.len() - start - BATCH_HEADER) as u32;
        file.resize(file.len().next_multiple_of(layout.sector_size.max(8) as usize), 0);
        let fields = [first, records_length, (file.len() - start) as u32, 0].map(u32::to_le_bytes).concat();
        let header = &mut file[start..][..BATCH_HEADER];
        header[4] = 1;
        header[40..56].copy_from_slice(&fields);
        let checksum = checksum_at(id, start, &header[..60]);
        header[60..].copy_from_slice(&checksum);
    }
    files
}

fn old_definition(payload: &[u8]) -> Vec<u8> {
    let (id, &[kind, _, ref rest @ ..]) = payload.split_at(8) else { panic!("no definition") };
    let mut rest = rest;
    let mut name = || {
        let length = *rest.split_off_first().unwrap() as usize;
        BStr::new(rest.split_off(..length).unwrap())
    };
    let names: Vec<_> = (0..kind % 5).map(|_| name()).collect();
    let (arguments, durable) = (Table::decode(rest, 8).unwrap(), true);
    let frame = match names[..] {
        [] => return [&[OLD_DEFINITION], id, &[0], rest].concat(),
        [_, queue] => method(0, QueueDeclare { queue, durable, arguments, ..Default::default() }),
        [_, exchange, kind] => method(0, ExchangeDeclare { exchange, kind, durable, arguments, ..Default::default() }),
        [_, exchange, queue, routing_key] => {
            method(0, QueueBind { queue, exchange, routing_key, arguments, ..Default::default() })
        }
        _ => panic!("the workloads have no such definition"),
    };
    [&[OLD_DEFINITION], id, b"\x01/", &frame].concat()
}
