//! Takes each request to the part that answers it.

use super::Engine;
use crate::definitions;
use crate::error::RequestError;
use crate::event::LinkId;
use crate::journal::Reader;
use crate::links::Client;
use crate::options::Limits;
use crate::reports::types::{LimitsReport, PeekRequest};
use crate::reports::{Listing, describe};
use crate::request::{AdminRequest, Moment, Request, Response, StorageRequest};
use leveret_codec::BStr;
use leveret_core::{Broker, Progress, refusal};

impl Engine {
    /// Answers a request. After one that changes something, run a turn.
    ///
    /// # Errors
    /// The request is refused, and has changed nothing.
    pub fn request(&mut self, request: Request) -> Result<Response, RequestError> {
        self.check_link(request.link())?;
        let (mut protocol, _) = self.lend();
        let (now, out) = (protocol.now, &mut protocol.out);
        match request {
            Request::LogIn { link, is_accepted } => protocol.finish_login(link, is_accepted),
            Request::Tick => protocol.tick(),
            Request::HangUp { link } => out.links.hang_up(link),
            Request::Cut { link } => protocol.cut(link),
            Request::CloseLink { link } => {
                protocol.cut(link);
                self.links.remove(link);
            }
            Request::ForceClose { link, reason } => {
                protocol.refuse(link, &refusal!(ConnectionForced, "{reason}"), (0, 0))
            }
            Request::ShutDown => {
                protocol
                    .close_all(&refusal!(ConnectionForced, "broker forced connection closure with reason 'shutdown'"));
            }
            Request::Pause { link, is_paused } => protocol.pause(link, is_paused),
            Request::PauseTimers { is_paused } => self.timers_are_paused = is_paused,
            Request::ReportDrops { enabled } => self.broker.report_drops(enabled),
            Request::ExplainRestart => protocol.broker.explain_restart(out),
            Request::Inject(fault) => protocol.broker.inject(now, fault, out),
            Request::Admin(request) => return self.admin_request(request),
            Request::Storage(request) => return self.storage_request(request),
            question => return self.answer(question),
        }
        Ok(Response::Done)
    }

    fn check_link(&self, link: Option<LinkId>) -> Result<(), RequestError> {
        match link.filter(|&link| self.links.get(link).is_none()) {
            Some(link) => Err(refusal!(NotFound, "no link {link}").into()),
            None => Ok(()),
        }
    }

    fn answer(&mut self, question: Request) -> Result<Response, RequestError> {
        let (broker, now) = (&self.broker, self.now.monotonic);
        let Limits { frame_max, channel_max, max_connections, handshake_timeout, .. } = self.limits;
        Ok(match question {
            Request::OpenLink { name, remote, takes_whole_bodies } => {
                let client = Client { name, remote, frame_max, channel_max, takes_whole_bodies, ..Client::default() };
                Response::OpenLink(self.links.open(client, max_connections))
            }
            Request::Credentials { link } => {
                self.links[link].client.credentials.take().map_or(Response::Done, Response::Credentials)
            }
            Request::Limits => Response::Limits(LimitsReport {
                handshake_timeout,
                max_connections,
                largest_message: broker.config().max_message_size,
                memory_limit: broker.config().memory_limit as f64,
                memory_ceiling: broker.config().memory_ceiling() as f64,
            }),
            Request::Drops => Response::Drops(self.reports.take_drops()),
            Request::Hints => Response::Hints(self.reports.take_hints()),
            Request::Trace => Response::Trace(self.reports.trace()),
            Request::Stats => Response::Stats(describe::stats(broker)),
            Request::Queues => Response::Queues(broker.queues().map(describe::queue).collect()),
            Request::Queue { vhost, name } => broker
                .queue(BStr::new(&vhost), BStr::new(&name))
                .map(describe::queue)
                .map_or(Response::Done, Response::Queue),
            Request::Peek(request) => {
                self.begin_peek(request)?;
                self.listing.take().map_or(Response::Done, Response::Peek)
            }
            Request::Unacked(PeekRequest { vhost, queue, limit }) => {
                let unacked = broker.unacked(BStr::new(&vhost), BStr::new(&queue), limit as usize)?.into_iter();
                let listing = Listing::of(
                    &mut unacked.map(|it| (it.waiting, Some(describe::delivery(it, &self.links, now)))),
                    now,
                );
                self.begin_listing(listing);
                self.listing.take().map_or(Response::Done, Response::Unacked)
            }
            Request::Listed => self.listing.take().map_or(Response::Done, Response::Listed),
            Request::Moment => Response::Moment(Moment(now as f64, broker.last_id() as f64)),
            Request::HasCaughtUp(Moment(time, last_id)) => {
                Response::HasCaughtUp(broker.has_caught_up(time as u64, last_id as u64))
            }
            Request::IsSettling => Response::IsSettling(broker.is_settling()),
            _ => unreachable!("`request` handles all that have no answer"),
        })
    }

    pub(super) fn begin_peek(&mut self, request: PeekRequest) -> Result<(), RequestError> {
        let (vhost, queue, (mut protocol, _)) = (BStr::new(&request.vhost), BStr::new(&request.queue), self.lend());
        if protocol.broker.prepare_peek(vhost, queue, (request.limit, Listing::MOST_BYTES), &mut protocol.out)?
            == Progress::Later
        {
            self.listing = Listing::default();
            self.listing.postponed = Some(request);
        } else {
            let mut ready = self.broker.peek(vhost, queue)?.take(request.limit as usize).map(|info| (info, None));
            let listing = Listing::of(&mut ready, self.now.monotonic);
            drop(ready);
            self.begin_listing(listing);
        }
        Ok(())
    }

    fn begin_listing(&mut self, listing: Listing) {
        if let Some(journal) = self.storage.journal() {
            listing.unread().for_each(|id| _ = journal.fetch(id, Reader::Listing));
        }
        self.listing = listing;
    }

    fn admin_request(&mut self, request: AdminRequest) -> Result<Response, RequestError> {
        let (mut protocol, replays) = self.lend();
        let (broker, now, out) = (&mut *protocol.broker, protocol.now, &mut protocol.out);
        Ok(match request {
            AdminRequest::CheckSetting { setting } => {
                Broker::check_setting(setting.as_table()).map(|()| Response::Done)?
            }
            AdminRequest::Set { setting } => {
                broker.set(now, setting.as_table(), out)?;
                protocol.close_ended_guests();
                Response::Done
            }
            AdminRequest::Unset { setting } => {
                let existed = broker.unset(now, setting.as_table(), out)?;
                if existed {
                    protocol.close_deleted_user(setting.as_table());
                }
                Response::Unset(existed)
            }
            AdminRequest::ImportDefinitions { json } => {
                let report = definitions::import(broker, now, &json, out)?;
                protocol.close_ended_guests();
                Response::ImportDefinitions(report)
            }
            AdminRequest::ExportDefinitions => Response::ExportDefinitions(definitions::export(broker)),
            AdminRequest::Settings => Response::Settings(broker.settings().map(|it| it.as_bytes().into()).collect()),
            AdminRequest::User { name } => {
                broker.user(BStr::new(&name)).map_or(Response::Done, |it| Response::User(it.as_bytes().into()))
            }
            AdminRequest::HasOwnUser => Response::HasOwnUser(broker.has_own_user()),
            AdminRequest::CheckLogin { credentials, is_loopback } => {
                let password = credentials.password.as_ref().map(|password| password.as_slice());
                Response::CheckLogin(broker.login(BStr::new(&credentials.user), password, is_loopback))
            }
            AdminRequest::MayUse { user, vhost } => {
                Response::MayUse(broker.may_use(BStr::new(&user), BStr::new(&vhost)))
            }
            AdminRequest::MayRead { user, vhost, queue } => {
                Response::MayRead(broker.may_read(BStr::new(&user), BStr::new(&vhost), BStr::new(&queue)))
            }
            AdminRequest::AddVhost { name } => broker.add_vhost(BStr::new(&name), out).map(|()| Response::Done)?,
            AdminRequest::DeleteVhost { name } => {
                Response::DeleteVhost(broker.delete_vhost(now, BStr::new(&name), out)?)
            }
            AdminRequest::Replay(request) => Response::Replay(replays.start(request, broker, now, out)?),
            AdminRequest::Replayed { replay } => replays.take_report(replay).map_or(Response::Done, Response::Replayed),
            AdminRequest::Vhosts => Response::Vhosts(broker.vhosts().map(describe::vhost).collect()),
            AdminRequest::Exchanges => Response::Exchanges(broker.exchanges().map(describe::exchange).collect()),
            AdminRequest::Bindings => Response::Bindings(broker.bindings().map(describe::binding).collect()),
            AdminRequest::Connections => Response::Connections(
                out.links.iter().filter_map(|(id, link)| describe::connection(id, link, broker)).collect(),
            ),
        })
    }

    fn storage_request(&mut self, request: StorageRequest) -> Result<Response, RequestError> {
        let storage = &mut self.storage;
        match request {
            StorageRequest::Recover { segments, layout, mode } => {
                storage.begin_recovery(segments, layout, mode, self.broker.config().seed)?;
            }
            StorageRequest::Plan => return Ok(Response::Plan(storage.plan()?)),
            StorageRequest::Scan => storage.scan()?,
            StorageRequest::Finish { free } => {
                let report = storage.finish_recovery(&mut self.broker, self.now)?;
                if let Some(journal) = storage.journal() {
                    journal.set_free(free.map_or(u64::MAX, |bytes| bytes as u64));
                    self.links.set_durable(journal.durable());
                    storage.report_room(&mut self.broker);
                    let (mut protocol, _) = self.lend();
                    protocol.broker.trim_cache(&mut protocol.out);
                }
                return Ok(Response::Finish(report));
            }
            StorageRequest::Damage => return Ok(Response::Damage(storage.require_journal()?.take_damage())),
            StorageRequest::Free { bytes } => storage.require_journal()?.set_free(bytes as u64),
            StorageRequest::Failed { reason } => {
                storage.abandon();
                self.links.fail_undurable();
                self.lend().0.close_all(&refusal!(InternalError, "{reason}"));
            }
            StorageRequest::Flush => return Ok(Response::Flush(storage.require_journal()?.flush() as f64)),
            StorageRequest::Close => {
                let (mut protocol, _) = self.lend();
                protocol.broker.record_dead_letters(&mut protocol.out);
                return Ok(Response::Close(self.storage.require_journal()?.close(self.broker.last_id()) as f64));
            }
            StorageRequest::Pin => return Ok(Response::Pin(storage.require_journal()?.pin())),
            StorageRequest::Unpin => storage.require_journal()?.unpin(),
        }
        Ok(Response::Done)
    }
}
