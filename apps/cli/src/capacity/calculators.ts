export { estimate } from './estimate';
export { fit } from './fit';
export { headroom } from './headroom';
export { peaks } from './peaks';
