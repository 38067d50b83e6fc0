export * from 'leveret/callback_api';
